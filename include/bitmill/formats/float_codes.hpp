// What the codes that are no integers stand for.
#pragma once

#include <array>
#include <cstdint>

#include "bitmill/core/half.hpp"

namespace bitmill::detail {

/// The quantiles of a normal distribution that QLoRA chose.
inline constexpr std::array<float, 16> nf4_levels{
    -1.0F,         -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
    -0.091050036F, 0.0F,        0.0795803F,   0.1609302F,  0.2461123F,   0.33791524F,
    0.44070983F,   0.562617F,   0.72295684F,  1.0F};

/// An E4M3 float has the bits of a half that is so many times smaller.
inline constexpr float e4m3_per_half = 256;

/// Those halves, for the low byte of each 16 bits. The one code of all ones carries into the
/// exponent, and so becomes a NaN.
constexpr std::uint32_t e4m3_halves(std::uint32_t bytes) {
  const std::uint32_t magnitude = (bytes << 7) & 0x3F803F80;
  return magnitude | ((bytes << 8) & 0x80008000) | ((magnitude + 0x00800080) & 0x40004000);
}

inline float e4m3_to_float(std::uint8_t code) {
  return e4m3_per_half * half_to_float(static_cast<std::uint16_t>(e4m3_halves(code)));
}

}  // namespace bitmill::detail
