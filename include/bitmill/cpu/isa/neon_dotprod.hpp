// NEON with its 8-bit dot product. kernels/quad_dots.inl specifies the operations.
//
// The instruction is assembly, because g++ 12 and clang 14 offer its intrinsic only under a flag.
#pragma once

#include "bitmill/cpu/isa/neon.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {
namespace neon::dotprod {

template <int Lane>
BITMILL_INLINE Words dot_by_lane(Words sums, Words codes, uint32x4_t x) {
  return each<uint32x4_t>(
      [x](auto sum, auto w) {
        __asm__(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.4b[%3]"
                : "+w"(sum)
                : "w"(w), "w"(x), "i"(Lane));
        return sum;
      },
      sums, codes);
}

/// One load of X serves four steps.
BITMILL_INLINE Words dot_quads(Words sums, Words codes, const std::uint32_t* x, std::size_t step) {
  const uint32x4_t four = vld1q_u32(x + step / 4 * 4);
  switch (step % 4) {
    case 0: return dot_by_lane<0>(sums, codes, four);
    case 1: return dot_by_lane<1>(sums, codes, four);
    case 2: return dot_by_lane<2>(sums, codes, four);
    default: return dot_by_lane<3>(sums, codes, four);
  }
}

// clang-format off
#include "bitmill/cpu/kernels/quad_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace neon::dotprod
}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
