// NEON with its 8-bit dot product. int8/quad_dots.inl specifies the operations.
#pragma once

#include "bitmill/cpu/isa/neon.hpp"

namespace BITMILL_DETAIL::neon::dotprod {

/// Runs the instruction `Opcode sums, a, b`. It is given by number, because g++ 12 and clang 14
/// take its name only under a flag or in a target region, and the decoders could not inline that.
template <std::uint32_t Opcode>
BITMILL_INLINE uint32x4_t accumulate(uint32x4_t sums, uint32x4_t a, uint32x4_t b) {
  __asm__(
      ".ifndef .Lbitmill_v0\n"
      ".irp "
      "n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
      ".set .Lbitmill_v\\n, \\n\n"
      ".endr\n"
      ".endif\n"
      ".inst %c3 + .Lbitmill_%0 + (.Lbitmill_%1 << 5) + (.Lbitmill_%2 << 16)"
      : "+w"(sums)
      : "w"(a), "w"(b), "i"(Opcode));
  return sums;
}

template <std::uint32_t Lane>
BITMILL_INLINE Words dot_by_lane(Words sums, Words codes, uint32x4_t x) {
  constexpr std::uint32_t sdot = 0x4F80E000 | (Lane % 2 << 21) | (Lane / 2 << 11);
  return {accumulate<sdot>(sums.low, codes.low, x), accumulate<sdot>(sums.high, codes.high, x)};
}

/// One load of X serves four quads.
BITMILL_INLINE Words dot_quads(Words sums, Words codes, const std::uint32_t* x, std::size_t quad) {
  const uint32x4_t four = vld1q_u32(x + quad / 4 * 4);
  switch (quad % 4) {
    case 0: return dot_by_lane<0>(sums, codes, four);
    case 1: return dot_by_lane<1>(sums, codes, four);
    case 2: return dot_by_lane<2>(sums, codes, four);
    default: return dot_by_lane<3>(sums, codes, four);
  }
}

// clang-format off
#include "bitmill/cpu/kernels/int8/quad_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace BITMILL_DETAIL::neon::dotprod
