// The formats that this build multiplies by: all, or under BITMILL_FAMILY_TESTS one of each family.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

#include "bitmill/formats/registry.hpp"

#ifdef BITMILL_FAMILY_TESTS
#include "families.hpp"
#endif

namespace bitmill::support {

inline bool is_compiled([[maybe_unused]] Format format) {
#ifdef BITMILL_FAMILY_TESTS
  return std::count(detail::family_formats.begin(), detail::family_formats.end(), format) != 0;
#else
  return true;
#endif
}

inline std::vector<FormatInfo> compiled_formats() {
  std::vector<FormatInfo> list;
  std::copy_if(formats().begin(), formats().end(), std::back_inserter(list),
               [](const FormatInfo& info) { return is_compiled(info.format); });
  return list;
}

/// `format`, or where it is left out, one with blocks of the same length.
inline Format compiled_like(Format format) {
  if (is_compiled(format)) return format;
  for (const FormatInfo& info : compiled_formats()) {
    if (info.block_weights == format_info(format)->block_weights) return info.format;
  }
  return format;
}

}  // namespace bitmill::support
