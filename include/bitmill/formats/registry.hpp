// Which formats there are, and their sizes. The list itself is policies.inl.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/format.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/formats/block_writing.hpp"
#include "bitmill/formats/layout.hpp"
#include "bitmill/formats/rounding.hpp"
#include "bitmill/formats/scalar_ops.hpp"

namespace bitmill {

struct FormatInfo {
  Format format;
  std::string_view name;
  std::size_t block_weights;
  std::size_t block_bytes;
  bool can_quantize;              ///< Whether quantize() writes it.
  bool takes_importance = false;  ///< Whether it does so with QuantizeOptions::importance too.
  bool rounds_x = false;          ///< Whether its codes are integers, which X can meet as bytes.
};

namespace detail {
namespace codebooks {
#define BITMILL_TABLE inline constexpr
#include "bitmill/formats/codebooks.inl"
#undef BITMILL_TABLE
}  // namespace codebooks

namespace scalar {
#include "bitmill/formats/policies.inl"
}  // namespace scalar

template <Format F>
concept Registered = requires {
  { scalar::Policy<F>::layout } -> std::convertible_to<Layout>;
};

template <Format F>
concept Roundable = requires {
  &scalar::Policy<F>::encode;
};

template <Format F>
concept Searchable = requires {
  &scalar::Policy<F>::store;
};

template <Format F>
inline constexpr Layout layout_of = scalar::Policy<F>::layout;

template <Format F>
constexpr std::optional<FormatInfo> describe() {
  if constexpr (Registered<F>) {
    constexpr Layout layout = layout_of<F>;
    constexpr bool writable = Roundable<F> || Searchable<F>;
    return FormatInfo{F,        layout.name,   layout.weights,       layout.bytes,
                      writable, Searchable<F>, layout.has_integers()};
  } else {
    return std::nullopt;
  }
}

inline constexpr std::uint32_t format_id_limit = 178;

// Trying every id below it finds the policies, so that adding one takes no second list.
inline constexpr auto formats_by_id =
    []<std::uint32_t... Id>(std::integer_sequence<std::uint32_t, Id...>) {
  return std::array{describe<Format{Id}>()...};
}
(std::make_integer_sequence<std::uint32_t, format_id_limit>());

inline constexpr auto format_list = [] {
  constexpr auto count = std::count_if(formats_by_id.begin(), formats_by_id.end(),
                                       [](const auto& info) { return info.has_value(); });
  std::array<FormatInfo, count> list{};
  std::size_t next = 0;
  for (const auto& info : formats_by_id) {
    if (info) list[next++] = *info;
  }
  return list;
}();

template <Format F>
using FormatConstant = std::integral_constant<Format, F>;

/// Returns `visit(FormatConstant<format>())`. The format must be registered.
template <std::size_t Index = 0, class Visitor>
constexpr decltype(auto) visit_format(Format format, Visitor visit) {
  constexpr Format candidate = format_list[Index].format;
  if constexpr (Index + 1 < format_list.size()) {
    if (format != candidate) return visit_format<Index + 1>(format, visit);
  }
  return visit(FormatConstant<candidate>());
}

}  // namespace detail

/// Every format that the library reads and multiplies, by ascending id.
constexpr std::span<const FormatInfo> formats() { return detail::format_list; }

/// Nothing for an id that is not in formats().
constexpr std::optional<FormatInfo> format_info(Format format) {
  const auto id = static_cast<std::size_t>(format);
  return id < detail::formats_by_id.size() ? detail::formats_by_id[id] : std::nullopt;
}

/// "Q4_K" and the like, or "unknown".
constexpr std::string_view name(Format format) {
  const auto info = format_info(format);
  return info ? info->name : "unknown";
}

/// The bytes that a row of `cols` weights takes. An I2_S row that ends within a block has no size
/// of its own, and is refused like any other.
inline Result<std::size_t> row_bytes(Format format, std::size_t cols) {
  const auto info = format_info(format);
  if (!info) {
    return detail::error(StatusCode::unsupported, "there is no format with id ",
                         static_cast<std::uint32_t>(format));
  }
  if (cols % info->block_weights != 0) {
    return detail::invalid_argument(info->name, " needs K to be a multiple of ",
                                    info->block_weights, ", got ", cols);
  }
  const auto bytes = detail::checked_mul(cols / info->block_weights, info->block_bytes);
  if (!bytes) return detail::invalid_argument("a row of ", cols, " weights does not fit in memory");
  return *bytes;
}

}  // namespace bitmill
