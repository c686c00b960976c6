// A fused multiply-add for scalar code, whose result must have the bits of the kernels'.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

namespace bitmill::detail {

/// a * b + c, rounded once.
inline float multiply_add(float a, float b, float c) {
#ifdef __MINGW32__
  // Its std::fma rounds twice. The product is exact as a double, and a sum that is rounded to an
  // odd double then rounds to the right float.
  const double product = double{a} * b, sum = product + c, taken = sum - product;
  const double lost = (product - (sum - taken)) + (c - taken);
  auto bits = std::bit_cast<std::uint64_t>(sum);
  if (std::isfinite(sum) && lost != 0) bits = ((lost > 0) == (sum > 0) ? bits : bits - 1) | 1;
  return static_cast<float>(std::bit_cast<double>(bits));
#else
  return std::fma(a, b, c);
#endif
}

}  // namespace bitmill::detail
