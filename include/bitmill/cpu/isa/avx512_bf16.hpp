// AVX-512 with its dot product of bfloat16. float/bfloat_product.inl specifies the operations.
#pragma once

#include "bitmill/cpu/isa/avx512.hpp"

BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
namespace BITMILL_DETAIL::avx512::bf16 {

inline constexpr std::size_t bfloat_rows = 16;
using BfloatTiles = std::index_sequence<1, 2, 4, 6>;

/// Adds two products to each lane.
BITMILL_INLINE Floats dot_bfloats(Floats sums, Words a, Words b) {
#if BITMILL_VNNI_IN_ASSEMBLY
  __asm__("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(sums.v) : "v"(a.v), "v"(b.v));
  return sums;
#else
  return {_mm512_dpbf16_ps(sums.v, reinterpret_cast<const __m512bh&>(a.v),
                           reinterpret_cast<const __m512bh&>(b.v))};
#endif
}

/// A row to each quarter of four vectors. So many share each load of X, which takes a shuffle.
struct BfloatChunk {
  Words vectors[4];
};

template <Storage S>
BITMILL_INLINE avx2::Words two_rows(const std::byte* const* rows, std::size_t pair,
                                    std::size_t offset) {
  if constexpr (S == Storage::plain) return {load_shorts_along(rows + 2 * pair, offset)};
  return avx2::as_words(avx2::load_floats(rows[pair] + offset));
}

template <Storage S>
BITMILL_INLINE BfloatChunk read_chunk(const std::byte* const* rows, std::size_t offset) {
  BfloatChunk chunk;
  BITMILL_UNROLL
  for (std::size_t v = 0; v < 4; ++v)
    chunk.vectors[v] = join(two_rows<S>(rows, 2 * v, offset), two_rows<S>(rows, 2 * v + 1, offset));
  return chunk;
}

/// A row keeps four sums, in its quarter.
template <std::size_t Tokens>
class BfloatTile {
 public:
  BITMILL_INLINE BfloatTile() {
    BITMILL_UNROLL
    for (Floats& sum : sums_) sum = splat(0.0F);
  }

  BITMILL_INLINE void add(const BfloatChunk& w, const std::byte* const* tokens,
                          std::size_t offset) {
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t) {
      const Words x{_mm512_broadcast_i32x4(read<__m128i>(tokens[t] + offset))};
      BITMILL_UNROLL
      for (std::size_t v = 0; v < 4; ++v)
        sums_[4 * t + v] = dot_bfloats(sums_[4 * t + v], w.vectors[v], x);
    }
  }

  BITMILL_INLINE void add_to(float* to) const {
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t, to += bfloat_rows) {
      const Floats* const four = sums_ + 4 * t;
      const __m512 totals = add_neighbours(add_neighbours(four[0].v, four[1].v),
                                           add_neighbours(four[2].v, four[3].v));
      store_floats(to, load_floats(to) + Floats{_mm512_permutexvar_ps(order, totals)});
    }
  }

 private:
  Floats sums_[4 * Tokens];
};

#include "bitmill/cpu/kernels/float/bfloat_product.inl"

}  // namespace BITMILL_DETAIL::avx512::bf16
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
