// The formats that this build multiplies by: all, or those of BITMILL_FORMATS.
#pragma once

#include <algorithm>
#include <iterator>
#include <vector>

#include "bitmill/formats/format_set.hpp"

namespace bitmill::support {

inline bool is_compiled(Format format) { return contains(detail::built_formats, format); }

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
