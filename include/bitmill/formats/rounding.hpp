// Rounded blocks, and rounding for the formats that take no importance or are given none. Except in
// round_to_trits, the choice of scale and the rounding of ties are ggml's, so that both write the
// same bytes.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>

#include "bitmill/core/half.hpp"

namespace bitmill::detail {

/// A block's weights as `scale * code + offset`, or around a zero code that the format fixes.
template <std::size_t Count>
struct Rounded {
  float scale = 0;
  float offset = 0;
  std::array<int, Count> codes{};
};

/// The same with an integer scale and minimum for each group, as in Layout's formula.
struct Grouped : Rounded<256> {
  std::array<int, 16> group_scales{};
  std::array<int, 16> group_minimums{};
};

/// Codes whose scale is 2 to the power of `exponent`.
struct Shifted {
  int exponent = 0;
  std::array<int, 32> codes{};
};

struct Bounds {
  int least;
  int greatest;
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
  // As a double, since MinGW rounds the float just below a half up.
  for (std::size_t i = 0; i < Count; ++i)
    out.codes[i] = static_cast<int>(std::lround(double{x[i] * inverse}));
  return out;
}

/// Codes -1 to 1, with the threshold and the half scale that leave the least squared error. The
/// thresholds tried are the 64ths of the largest magnitude. ggml always takes half of it, which
/// erases most weights unless they are ternary already; for those that are, the result is the same.
template <std::size_t Count>
Rounded<Count> round_to_trits(std::span<const float, Count> x) {
  constexpr std::size_t bins = 64;
  const float peak = std::abs(extreme(x));
  Rounded<Count> out{peak};
  if (peak < tiny || !half_is_finite(float_to_half(peak))) return out;

  const float inverse = bins / peak;
  const auto bin_of = [&](float value) {
    return (std::min)(static_cast<std::size_t>(std::abs(value) * inverse), bins - 1);
  };
  struct Magnitudes {
    double sum = 0;
    double count = 0;
  };
  std::array<Magnitudes, bins> histogram{};
  for (const float value : x) {
    Magnitudes& bin = histogram[bin_of(value)];
    bin = {bin.sum + std::abs(value), bin.count + 1};
  }

  Magnitudes kept;
  double best_gain = -1;  // what the kept weights take off the error of a block of zeros
  std::size_t least_kept = bins;
  for (std::size_t bin = bins - 1; bin > 0; --bin) {
    if (histogram[bin].count == 0) continue;
    kept = {kept.sum + histogram[bin].sum, kept.count + histogram[bin].count};
    const float scale = half_to_float(float_to_half(static_cast<float>(kept.sum / kept.count)));
    const double gain = scale * (2 * kept.sum - scale * kept.count);
    if (gain <= best_gain) continue;
    best_gain = gain;
    least_kept = bin;
    out.scale = scale;
  }
  for (std::size_t i = 0; i < Count; ++i)
    out.codes[i] = bin_of(x[i]) < least_kept ? 0 : (x[i] < 0 ? -1 : 1);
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

}  // namespace bitmill::detail
