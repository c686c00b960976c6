// The functions of Nonlinearity, on vectors. They use only operations that IEEE 754 defines to the
// bit, and round every product, so neither the vector unit nor the compiler's flags change a
// result. A NaN stays one.
#pragma once

#include <cstdint>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/compiler.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/platform/xsimd.hpp"

BITMILL_AVX512_WARNINGS_OFF
namespace BITMILL_DETAIL::stages {

using Vector = xsimd::batch<float>;

BITMILL_INLINE Vector rounded(Vector x) {
  BITMILL_KEEP_ROUNDED(x.data);
  return x;
}

BITMILL_INLINE Vector times(Vector a, Vector b) { return rounded(a * b); }
BITMILL_INLINE Vector at_least(Vector x, float low) {
  return select(x < Vector(low), Vector(low), x);
}
BITMILL_INLINE Vector at_most(Vector x, float high) {
  return select(x > Vector(high), Vector(high), x);
}

/// The coefficients are given from the highest power down.
template <class... Lower>
BITMILL_INLINE Vector polynomial(Vector x, float highest, Lower... lower) {
  Vector sum(highest);
  ((sum = times(sum, x) + Vector(lower)), ...);
  return sum;
}

/// exp(-a) for a from 0 up, or 0 where that is no normal number.
BITMILL_INLINE Vector exp_of_minus(Vector a) {
  constexpr float most = 87.25F, log2_e = 1.442695041F;
  constexpr float ln2_high = 0.693359375F, ln2_low = -2.12194440e-4F;  // 9 bits, and the rest
  constexpr float shifter = 0x1.8p23F;  // adding it leaves a whole number in the lowest bits

  const Vector x = -at_most(a, most);
  const Vector shifted = rounded(times(x, Vector(log2_e)) + Vector(shifter));
  const Vector n = rounded(shifted - Vector(shifter));
  const Vector r = rounded(x - times(n, Vector(ln2_high))) - times(n, Vector(ln2_low));

  // Fitted for the least relative error. Its two halves need not wait for each other.
  const Vector square = times(r, r);
  const Vector low = polynomial(r, 0.166671151F, 0.499992305F);
  const Vector high = polynomial(r, 0.00831251903F, 0.041890296F);
  const Vector exp_r = (r + times(square, low + times(square, high))) + Vector(1.0F);

  using Bits = xsimd::batch<std::uint32_t>;
  const Bits power = (Bits(read<Bits::register_type>(&shifted.data)) + Bits(127U)) << 23;
  return select(a > Vector(most), Vector(0.0F),
                times(exp_r, Vector(read<Vector::register_type>(&power.data))));
}

BITMILL_INLINE Vector sigmoid(Vector x) {
  const Vector decay = exp_of_minus(abs(x));
  return select(x < Vector(0.0F), decay, Vector(1.0F)) / (Vector(1.0F) + decay);
}

BITMILL_INLINE Vector silu(Vector x) { return times(x, sigmoid(x)); }

/// The normal distribution's tail beyond `a` is exp(-a^2 / 2) * t * P(t), with t = 1 / (1 + 0.3a).
/// P is fitted for the least relative error from a = 0 to 13.3, beyond which the tail is 0.
BITMILL_INLINE Vector gelu(Vector x) {
  const Vector a = abs(x);
  const Vector t = Vector(1.0F) / (Vector(1.0F) + times(a, Vector(0.3F)));
  const Vector p = polynomial(t, 0.00369789182F, 0.0192384573F, -0.126461208F, 0.174873345F,
                              -0.0344577676F, 0.121419678F, 0.10148339F, 0.12056787F, 0.119638383F);
  const Vector tail = times(exp_of_minus(times(times(a, a), Vector(0.5F))), times(t, p));
  return times(x, select(x < Vector(0.0F), tail, Vector(1.0F) - tail));
}

/// (1 + tanh(u)) / 2 is sigmoid(2u).
BITMILL_INLINE Vector gelu_tanh(Vector x) {
  constexpr float linear = 1.595769122F;  // 2 * sqrt(2 / pi)
  constexpr float cubic = 0.0713548163F;  // that times 0.044715
  return times(x, sigmoid(times(x, polynomial(times(x, x), cubic, linear))));
}

BITMILL_INLINE Vector relu(Vector x) { return at_least(x, 0); }
BITMILL_INLINE Vector relu_squared(Vector x) { return times(relu(x), relu(x)); }

// gpt-oss multiplies these two.

BITMILL_INLINE Vector clamped_silu(Vector gate, float clamp) {
  const Vector x = at_most(gate, clamp);
  return times(x, sigmoid(times(x, Vector(1.702F))));
}

BITMILL_INLINE Vector clamped_up(Vector up, float clamp) {
  return at_least(at_most(up, clamp), -clamp) + Vector(1.0F);
}

}  // namespace BITMILL_DETAIL::stages
BITMILL_AVX512_WARNINGS_ON
