// What policies write their blocks with.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/formats/rounding.hpp"

namespace bitmill::detail {

/// Says whether the value is within a half's range.
inline bool write_half(std::byte* to, float value) {
  const std::uint16_t half = float_to_half(value);
  write(to, half);
  return half_is_finite(half);
}

inline void write_bytes(std::byte* to, std::span<const int> codes) {
  for (const int code : codes) *to++ = static_cast<std::byte>(code);
}

/// Takes `Width` bits of each code, from bit `from`. They fill the lowest bits of `Run` bytes, then
/// the next bits of the same bytes, and when those are full the next `Run` bytes.
template <std::size_t Width, std::size_t Run>
void write_fields(std::byte* to, std::span<const int> codes, int from = 0) {
  constexpr std::size_t fields = 8 / Width;
  for (std::size_t first = 0; first < codes.size(); first += fields * Run, to += Run) {
    std::array<int, Run> bytes{};
    for (std::size_t field = 0; field < fields; ++field) {
      for (std::size_t j = 0; j < Run; ++j)
        bytes[j] |= ((codes[first + field * Run + j] >> from) & ((1 << Width) - 1))
                    << (field * Width);
    }
    for (std::size_t j = 0; j < Run; ++j) to[j] = static_cast<std::byte>(bytes[j]);
  }
}

inline void write_nibbles(std::byte* to, std::span<const int> codes) {
  write_fields<4, 16>(to, codes);
}

/// Signed group scales as they are stored: counted from the least.
inline std::array<int, 16> biased_scales(const Grouped& rounded, Bounds bounds) {
  std::array<int, 16> scales = rounded.group_scales;
  for (int& scale : scales) scale -= bounds.least;
  return scales;
}

}  // namespace bitmill::detail
