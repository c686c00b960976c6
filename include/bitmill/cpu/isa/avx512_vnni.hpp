// AVX-512 with its 8-bit dot product. int8/quad_dots.inl specifies the operations.
#pragma once

#include "bitmill/cpu/isa/avx512.hpp"

BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
namespace BITMILL_DETAIL::avx512::vnni {

inline constexpr Dots quad_kind = Dots::unsigned_quads;
struct FusedTiles {
  using Dear = std::index_sequence<1, 4, 8>;
  using Codebook = std::index_sequence<1, 4>;
  using Cheap = std::index_sequence<1, 2, 4, 6, 8>;
  using Signed = Cheap;
};

BITMILL_INLINE Words dot_quads(Words sums, Words codes, const std::uint32_t* x, std::size_t quad) {
#if BITMILL_VNNI_IN_ASSEMBLY
  __asm__("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sums.v) : "v"(codes.v), "v"(splat(x[quad]).v));
  return sums;
#else
  return {_mm512_dpbusd_epi32(sums.v, codes.v, splat(x[quad]).v)};
#endif
}

#if BITMILL_VNNI_IN_ASSEMBLY
BITMILL_INLINE Words dot_quads_once(Words sums, Words codes, const std::uint32_t* x,
                                    std::size_t quad) {
  __asm__("vpdpbusd {%2%{1to16%}, %1, %0|%0, %1, %2%{1to16%}}"
          : "+v"(sums.v)
          : "v"(codes.v), "m"(x[quad]));
  return sums;
}
#endif

#if BITMILL_VNNI_IN_ASSEMBLY
BITMILL_INLINE Words dot_shorts(Words total, Words a, Words b) {
  __asm__("vpdpwssd {%2, %1, %0|%0, %1, %2}" : "+v"(total.v) : "v"(a.v), "v"(b.v));
  return total;
}
#endif

// clang-format off
#include "bitmill/cpu/kernels/int8/quad_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace BITMILL_DETAIL::avx512::vnni
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
