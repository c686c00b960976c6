// The list of formats that a call names, as in dequantize<Format::Q4_K, Format::Q6_K>(w, out). The
// call compiles code for those alone, and refuses the others. An empty list stands for all.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "bitmill/core/linkage.hpp"
#include "bitmill/core/name_list.hpp"
#include "bitmill/formats/registry.hpp"

namespace bitmill::detail {

/// A bit for each of formats().
enum class FormatSet : std::uint64_t {};

static_assert(format_list.size() < 64);
inline constexpr FormatSet every_format{(std::uint64_t{1} << format_list.size()) - 1};

template <class Predicate>
constexpr FormatSet formats_where(const Predicate& holds) {
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < format_list.size(); ++i)
    bits |= std::uint64_t{holds(format_list[i])} << i;
  return FormatSet{bits};
}

constexpr FormatSet set_of(std::initializer_list<Format> list) {
  return formats_where([list](const FormatInfo& info) {
    return std::find(list.begin(), list.end(), info.format) != list.end();
  });
}

constexpr bool contains(FormatSet set, Format format) {
  for (std::size_t i = 0; i < format_list.size(); ++i) {
    if (format_list[i].format == format) return (static_cast<std::uint64_t>(set) >> i & 1) != 0;
  }
  return false;
}

/// The formats that a call accepts.
template <Format... Listed>
requires(Registered<Listed>&&...) inline constexpr FormatSet accepted_formats =
    sizeof...(Listed) == 0 ? every_format : set_of({Listed...});

/// Those whose code it reaches. bitmill::compiled has just one copy of each call, for them all.
template <Format... Listed>
inline constexpr FormatSet reached_formats =
    BITMILL_HEADER_ONLY ? accepted_formats<Listed...> : every_format;

/// The formats that this build multiplies by, where a call lists none.
#ifdef BITMILL_FORMATS
static_assert(BITMILL_NAME_LIST(BITMILL_FORMATS).are_among(format_list),
              "BITMILL_FORMATS has an unknown name");
inline constexpr FormatSet built_formats = formats_where(
    [](const FormatInfo& info) { return BITMILL_NAME_LIST(BITMILL_FORMATS).has(info.name); });
#else
inline constexpr FormatSet built_formats = every_format;
#endif

/// `holder` is what has the list. An unknown format passes, since the other checks name it better.
inline Status check_listed(FormatSet set, Format format, const char* holder = "this call",
                           StatusCode code = StatusCode::invalid_argument) {
  if (set == every_format || contains(set, format) || !format_info(format)) return {};
  return or_out_of_memory([&] {
    std::string names;
    for (const FormatInfo& info : format_list) {
      if (contains(set, info.format)) names.append(names.empty() ? "" : ", ").append(info.name);
    }
    return error(code, holder, " has code only for ", names, ", but was given ", name(format));
  });
}

inline Status check_built(Format format, FormatSet built = built_formats) {
  return check_listed(built, format, "this build", StatusCode::unsupported);
}

/// Calls `visit(FormatConstant<format>())` if the set has the format, and compiles it for no other.
template <FormatSet Set, class Visitor>
void visit_format_in(Format format, const Visitor& visit) {
  visit_format(format, [&](auto constant) {
    if constexpr (contains(Set, constant.value)) visit(constant);
  });
}

}  // namespace bitmill::detail
