// The floats that the quantizers' search works on, a few at a time. Compilers will not vectorize
// its sums unasked, and xsimd would double the time that a file takes to parse quantize.hpp.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/compiler.hpp"
#include "bitmill/core/flags_namespace.hpp"

namespace BITMILL_DETAIL::search {

// Both types have arithmetic, with each other and with scalars, comparisons and `?:`. nvcc's pass
// for the device fails on vectors, though it emits none of this code, so it reads the scalars.
#if BITMILL_GNU_DIALECT && !defined(__CUDA_ARCH__)
using Lanes = float __attribute__((vector_size(16)));
using IntLanes = std::int32_t __attribute__((vector_size(16)));

BITMILL_INLINE Lanes splat(float value) { return Lanes{value, value, value, value}; }
BITMILL_INLINE Lanes lane_numbers() { return Lanes{0, 1, 2, 3}; }
BITMILL_INLINE IntLanes truncated(Lanes a) { return __builtin_convertvector(a, IntLanes); }
BITMILL_INLINE Lanes to_floats(IntLanes a) { return __builtin_convertvector(a, Lanes); }
BITMILL_INLINE Lanes gather(const float* table, IntLanes at) {
  return Lanes{table[at[0]], table[at[1]], table[at[2]], table[at[3]]};
}
#else
using Lanes = float;
using IntLanes = std::int32_t;

BITMILL_INLINE Lanes splat(float value) { return value; }
BITMILL_INLINE Lanes lane_numbers() { return 0; }
BITMILL_INLINE IntLanes truncated(Lanes a) { return static_cast<IntLanes>(a); }
BITMILL_INLINE Lanes to_floats(IntLanes a) { return static_cast<Lanes>(a); }
BITMILL_INLINE Lanes gather(const float* table, IntLanes at) { return table[at]; }
#endif

inline constexpr std::size_t width = sizeof(Lanes) / sizeof(float);

/// first, first + 1 and so on.
BITMILL_INLINE Lanes counting_from(std::size_t first) {
  return lane_numbers() + static_cast<float>(first);
}

BITMILL_INLINE std::array<float, width> to_array(Lanes a) {
  return std::bit_cast<std::array<float, width>>(a);
}

struct Interval {
  float least = 0;
  float greatest = 0;

  bool contains(float value) const { return least <= value && value <= greatest; }
  bool operator==(const Interval&) const = default;
};

/// A NaN becomes `least`.
BITMILL_INLINE Lanes clamped(Lanes a, Lanes least, Lanes greatest) {
  const Lanes raised = a > least ? a : least;
  return raised < greatest ? raised : greatest;
}

BITMILL_INLINE Lanes clamped(Lanes a, Interval within) {
  return clamped(a, splat(within.least), splat(within.greatest));
}

/// a / b, or zero where b is too near zero to divide by.
BITMILL_INLINE Lanes quotient(Lanes a, Lanes b) {
  const auto usable = (b < 0.0F ? -b : b) > 0x1p-90F;
  return (usable ? a : Lanes{}) / (usable ? b : splat(1));
}

}  // namespace BITMILL_DETAIL::search
