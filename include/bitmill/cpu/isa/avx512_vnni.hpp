// AVX-512 with its 8-bit dot product. kernels/quad_dots.inl specifies the operations.
#pragma once

#include "bitmill/cpu/isa/avx512.hpp"

BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")
namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {
namespace avx512::vnni {

inline constexpr Dots quads = Dots::unsigned_quads;
inline constexpr bool fuses = false;  // see isa_for_one_token

BITMILL_INLINE Words dot_quads(Words sums, Words codes, const std::uint32_t* x, std::size_t step) {
  return pinned(Words{_mm512_dpbusd_epi32(sums.v, codes.v, splat(x[step]).v)});
}

BITMILL_INLINE Words multiply_ints(Words a, Words b) { return {_mm512_mullo_epi32(a.v, b.v)}; }

// clang-format off
#include "bitmill/cpu/kernels/quad_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace avx512::vnni
}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
