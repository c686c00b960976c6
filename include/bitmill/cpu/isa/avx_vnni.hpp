// AVX2 with the 8-bit dot product of AVX-VNNI. int8/quad_dots.inl specifies the operations.
#pragma once

#include "bitmill/cpu/isa/avx2.hpp"
#include "bitmill/cpu/isa/portable.hpp"

BITMILL_TARGET_BEGIN("avx2,fma,f16c")
namespace BITMILL_DETAIL::avx2::vnni {

inline constexpr Dots quad_kind = Dots::unsigned_quads;
using FusedTiles = portable::FusedTiles;  // none: see isa_for_tokens

// It takes ten sums to hide the latency of the dot product.
template <bool OneRun>
using Int8Tiles = std::index_sequence<1, 2, 4, 6>;
using ByteTiles = std::index_sequence<1, 2, 4, 6>;

BITMILL_INLINE Words dot_quads(Words sums, Words codes, const std::uint32_t* x, std::size_t quad) {
#if BITMILL_VNNI_IN_ASSEMBLY
  __asm__("%{vex%} vpdpbusd {%2, %1, %0|%0, %1, %2}"
          : "+x"(sums.v)
          : "x"(codes.v), "x"(splat(x[quad]).v));
  return sums;
#else
  return {_mm256_dpbusd_avx_epi32(sums.v, codes.v, splat(x[quad]).v)};
#endif
}

#if BITMILL_VNNI_IN_ASSEMBLY
BITMILL_INLINE Words dot_shorts(Words total, Words a, Words b) {
  __asm__("%{vex%} vpdpwssd {%2, %1, %0|%0, %1, %2}" : "+x"(total.v) : "x"(a.v), "x"(b.v));
  return total;
}
#endif

// clang-format off
#include "bitmill/cpu/kernels/int8/quad_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace BITMILL_DETAIL::avx2::vnni
BITMILL_TARGET_END
