// The two 16-bit floats, held as their bits. Everything here works on bits or normal numbers, so
// flush-to-zero and -ffast-math change nothing.
#pragma once

#include <bit>
#include <cstdint>

namespace bitmill::detail {

inline constexpr std::uint32_t float_sign = 0x8000'0000;
inline constexpr std::uint32_t float_infinity = 0x7F80'0000;

/// Integers that order like |value|, with every NaN above infinity.
constexpr std::uint32_t magnitude_bits(float value) {
  return std::bit_cast<std::uint32_t>(value) & ~float_sign;
}

constexpr bool is_finite(float value) { return magnitude_bits(value) < float_infinity; }

constexpr bool half_is_finite(std::uint16_t half) { return (half & 0x7C00) != 0x7C00; }

constexpr std::uint32_t shift_right_to_even(std::uint32_t value, std::uint32_t count) {
  return (value + (1U << (count - 1)) - 1 + ((value >> count) & 1)) >> count;
}

/// What turns an IEEE half's exponent bias of 15 into a float's 127.
inline constexpr std::uint32_t half_rebias = (127U - 15U) << 23;

constexpr float half_to_float(std::uint16_t half) {
  const std::uint32_t magnitude = half & 0x7FFFU;
  std::uint32_t bits = (magnitude << 13) + half_rebias;
  if (!half_is_finite(half)) bits |= float_infinity;
  if (magnitude < 0x400)
    bits = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(bits | ((half & 0x8000U) << 16));
}

/// Rounds to nearest, ties to even.
constexpr std::uint16_t float_to_half(float value) {
  const std::uint32_t magnitude = magnitude_bits(value);
  const std::uint32_t exponent = magnitude >> 23;
  std::uint32_t half = 0;
  if (magnitude > float_infinity) {
    half = 0x7E00;
  } else if (exponent >= 127 + 16) {
    half = 0x7C00;
  } else if (exponent >= 127 - 14) {
    half = shift_right_to_even(magnitude - half_rebias, 13);
  } else if (exponent >= 127 - 25) {
    half = shift_right_to_even((magnitude & 0x7F'FFFF) | 0x80'0000, 126 - exponent);
  }
  return static_cast<std::uint16_t>(half | ((std::bit_cast<std::uint32_t>(value) >> 16) & 0x8000));
}

constexpr float bfloat_to_float(std::uint16_t bfloat) {
  return std::bit_cast<float>(std::uint32_t{bfloat} << 16);
}

/// Rounds to nearest, ties to even. A NaN stays one.
constexpr std::uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const bool is_nan = magnitude_bits(value) > float_infinity;
  return static_cast<std::uint16_t>(is_nan ? (bits >> 16) | 0x40 : shift_right_to_even(bits, 16));
}

}  // namespace bitmill::detail
