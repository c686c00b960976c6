// Rounding floats to codes, for the formats that need no search. The choice of scale and the
// rounding of ties are ggml's, so that both libraries write the same bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/half.hpp"

namespace bitmill::detail {

/// A block's weights as `scale * code + offset`, or around a zero code that the format fixes.
template <std::size_t Count>
struct Rounded {
  float scale = 0;
  float offset = 0;
  std::array<int, Count> codes{};
};

/// The first value of the largest magnitude, with its sign.
inline float extreme(std::span<const float> x) {
  float found = 0;
  for (const float value : x) {
    if (std::abs(value) > std::abs(found)) found = value;
  }
  return found;
}

/// Divisors below this count as zero: the reciprocal could overflow, and no half holds them.
inline constexpr float tiny = 0x1p-119F;

inline float reciprocal(float scale) { return std::abs(scale) < tiny ? 0.0F : 1.0F / scale; }

/// Codes 0 to 2 * zero - 1. The extreme takes code 0, which has no counterpart on the other side.
inline Rounded<32> round_around(std::span<const float, 32> x, int zero) {
  Rounded<32> out{extreme(x) / static_cast<float>(-zero)};
  const float inverse = reciprocal(out.scale);
  const float bias = static_cast<float>(zero) + 0.5F;
  for (std::size_t i = 0; i < x.size(); ++i) {
    out.codes[i] = (std::min)(static_cast<int>(x[i] * inverse + bias), 2 * zero - 1);
  }
  return out;
}

/// Codes 0 to max_code, from the least value to the greatest.
inline Rounded<32> round_between(std::span<const float, 32> x, int max_code) {
  const float least = *std::min_element(x.begin(), x.end());
  const float greatest = *std::max_element(x.begin(), x.end());
  Rounded<32> out{(greatest - least) / static_cast<float>(max_code), least};
  if (!is_finite(out.scale)) return out;
  const float inverse = reciprocal(out.scale);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const float halfway_up = (x[i] - least) * inverse + 0.5F;
    out.codes[i] = (std::min)(static_cast<int>(halfway_up), max_code);
  }
  return out;
}

/// Codes -limit to limit, ties away from zero.
template <std::size_t Count>
Rounded<Count> round_symmetric(std::span<const float, Count> x, int limit) {
  Rounded<Count> out{std::abs(extreme(x)) / static_cast<float>(limit)};
  const float inverse = reciprocal(out.scale);
  for (std::size_t i = 0; i < Count; ++i)
    out.codes[i] = static_cast<int>(std::lround(x[i] * inverse));
  return out;
}

/// Code 0 for a negative value and 1 for any other, with the mean magnitude as the scale.
template <std::size_t Count>
Rounded<Count> round_to_signs(std::span<const float, Count> x) {
  Rounded<Count> out;
  for (std::size_t i = 0; i < Count; ++i) {
    out.codes[i] = x[i] < 0 ? 0 : 1;
    out.scale += std::abs(x[i]);
  }
  out.scale /= static_cast<float>(Count);
  return out;
}

/// Says whether the value is within a half's range.
inline bool write_half(std::byte* to, float value) {
  const std::uint16_t half = float_to_half(value);
  write(to, half);
  return half_is_finite(half);
}

inline void write_bytes(std::byte* to, std::span<const int> codes) {
  for (const int code : codes) *to++ = static_cast<std::byte>(code);
}

/// Consecutive codes of `width` bits, from the low end of each byte.
inline void write_packed(std::byte* to, std::span<const int> codes, std::size_t width) {
  std::fill_n(to, codes.size() * width / 8, std::byte{0});
  for (std::size_t i = 0; i < codes.size(); ++i)
    to[i * width / 8] |= static_cast<std::byte>(codes[i]) << (i * width % 8);
}

inline void write_nibbles(std::byte* to, const std::array<int, 32>& codes) {
  for (std::size_t j = 0; j < 16; ++j) {
    to[j] = static_cast<std::byte>((codes[j] & 15) | (codes[j + 16] << 4));
  }
}

inline void write_fifth_bits(std::byte* to, const std::array<int, 32>& codes) {
  std::uint32_t fifth = 0;
  for (std::size_t j = 0; j < 32; ++j) fifth |= static_cast<std::uint32_t>(codes[j] >> 4) << j;
  write(to, fifth);
}

}  // namespace bitmill::detail
