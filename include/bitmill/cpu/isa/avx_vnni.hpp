// AVX2 with the 8-bit dot product of AVX-VNNI. kernels/quad_dots.inl specifies the operations.
#pragma once

#include "bitmill/cpu/isa/avx2.hpp"

BITMILL_TARGET_BEGIN("avx2,fma,f16c,avxvnni")
namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {
namespace avx2::vnni {

inline constexpr Dots quads = Dots::unsigned_quads;
inline constexpr bool fuses = false;  // see isa_for_one_token

// It takes ten sums to hide the latency of the dot product.
template <bool OneRun>
using Int8Tiles = std::index_sequence<1, 2, 4, 6>;
using ByteTiles = std::index_sequence<1, 2, 4, 6>;

BITMILL_INLINE Words dot_quads(Words sums, Words codes, const std::uint32_t* x, std::size_t step) {
  return pinned(Words{_mm256_dpbusd_avx_epi32(sums.v, codes.v, splat(x[step]).v)});
}

BITMILL_INLINE Words multiply_ints(Words a, Words b) { return {_mm256_mullo_epi32(a.v, b.v)}; }

// clang-format off
#include "bitmill/cpu/kernels/quad_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace avx2::vnni
}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
BITMILL_TARGET_END
