// AVX2 with FMA and F16C. formats/scalar_ops.hpp and kernels/kernels.inl specify the operations.
#pragma once

#include "bitmill/cpu/kernels/prelude.hpp"
#include "bitmill/cpu/platform/x86_intrinsics.hpp"

BITMILL_TARGET_BEGIN("avx2,fma,f16c")
namespace BITMILL_DETAIL::avx2 {

inline constexpr std::size_t lanes = 8;
inline constexpr std::size_t panel_vectors = 2;
inline constexpr bool has_short_dots = false;
struct FusedTiles {
  using Dear = std::index_sequence<1>;
  using Codebook = Dear;
  using Cheap = std::index_sequence<1, 2, 3>;
  using Signed = std::index_sequence<1, 2, 3, 8>;
};
template <bool OneRun>
using Int8Tiles = std::index_sequence<1, 2, 3, 4>;
using ColumnTiles = std::index_sequence<1, 2, 4, 6>;
using DotTiles = std::index_sequence<1, 2, 3>;

struct Words {
  __m256i v;
};
struct Floats {
  __m256 v;
};
using RowPointers = std::array<const std::byte*, lanes>;

BITMILL_INLINE Words splat(std::uint32_t value) {
  const int bits = static_cast<int>(value);
  if (BITMILL_COSTLY_CONSTANT(value)) return {_mm256_broadcastd_epi32(_mm_cvtsi32_si128(bits))};
  return {_mm256_set1_epi32(bits)};
}
BITMILL_INLINE Floats splat(float value) { return {_mm256_set1_ps(value)}; }

template <class Vector>
BITMILL_INLINE Vector pinned(Vector a) {
  BITMILL_PIN(a.v);
  return a;
}

// Lanes of 32 bits

BITMILL_INLINE Words operator&(Words a, Words b) { return {_mm256_and_si256(a.v, b.v)}; }
BITMILL_INLINE Words operator|(Words a, Words b) { return {_mm256_or_si256(a.v, b.v)}; }
BITMILL_INLINE Words operator^(Words a, Words b) { return {_mm256_xor_si256(a.v, b.v)}; }
BITMILL_INLINE Words operator+(Words a, Words b) { return {_mm256_add_epi32(a.v, b.v)}; }
BITMILL_INLINE Words operator-(Words a, Words b) { return {_mm256_sub_epi32(a.v, b.v)}; }
BITMILL_INLINE Words operator<<(Words a, int count) { return {_mm256_slli_epi32(a.v, count)}; }
BITMILL_INLINE Words operator>>(Words a, int count) { return {_mm256_srli_epi32(a.v, count)}; }
BITMILL_INLINE Words shift_right_signed(Words a, int count) {
  return {_mm256_srai_epi32(a.v, count)};
}
BITMILL_INLINE Words multiply_ints(Words a, Words b) { return {_mm256_mullo_epi32(a.v, b.v)}; }
BITMILL_INLINE Words max_int(Words a, Words b) { return {_mm256_max_epi32(a.v, b.v)}; }

BITMILL_INLINE std::uint32_t max_lane(Words a) {
  __m128i most = _mm_max_epi32(_mm256_castsi256_si128(a.v), _mm256_extracti128_si256(a.v, 1));
  most = _mm_max_epi32(most, _mm_shuffle_epi32(most, 0x4E));
  most = _mm_max_epi32(most, _mm_shuffle_epi32(most, 0xB1));
  return static_cast<std::uint32_t>(_mm_cvtsi128_si32(most));
}

// Bytes

BITMILL_INLINE Words add_bytes(Words a, Words b) { return {_mm256_add_epi8(a.v, b.v)}; }
BITMILL_INLINE Words sub_bytes(Words a, Words b) { return {_mm256_sub_epi8(a.v, b.v)}; }
BITMILL_INLINE Words greater_bytes(Words a, Words b) { return {_mm256_cmpgt_epi8(a.v, b.v)}; }

/// Each lane's byte `index`, in all four of its bytes.
BITMILL_INLINE __m256i repeat_byte(Words a, std::size_t index) {
  const int first = static_cast<int>(index) * 0x01010101;
  const __m128i order =
      _mm_setr_epi32(first, first + 0x04040404, first + 0x08080808, first + 0x0C0C0C0C);
  return _mm256_shuffle_epi8(a.v, _mm256_set_m128i(order, order));
}

BITMILL_INLINE Words bits_to_bytes(Words bits, std::size_t nibble) {
  const __m256i wanted = splat(0x08040201U << (4 * (nibble % 2))).v;
  return {_mm256_cmpeq_epi8(_mm256_and_si256(repeat_byte(bits, nibble / 2), wanted), wanted)};
}

BITMILL_INLINE Words add_or_subtract(Words a, Words b, Words bits, std::size_t nibble) {
  const Words bit = Words{repeat_byte(bits, nibble / 2)} & splat(0x08040201U << (4 * (nibble % 2)));
  const Words sign = add_bytes(bit, splat(0x7F7F7F7FU));  // negative with the bit, and never zero
  return add_bytes(a, {_mm256_sign_epi8(b.v, sign.v)});
}

BITMILL_INLINE Words byte_as_pair(Words bytes, std::size_t index) {
  return {_mm256_srai_epi16(repeat_byte(bytes, index), 8)};
}

BITMILL_INLINE Words translate(Words nibbles, const std::array<std::uint8_t, 16>& table) {
  return {_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(read<__m128i>(table.data())), nibbles.v)};
}

// Pairs

BITMILL_INLINE Words dot_pairs(Words a, Words b) { return {_mm256_maddubs_epi16(a.v, b.v)}; }
BITMILL_INLINE Words add_pairs(Words a, Words b) {
  return pinned(Words{_mm256_add_epi16(a.v, b.v)});
}
BITMILL_INLINE Words raise_low_bytes(Words a) { return {_mm256_slli_epi16(a.v, 8)}; }
BITMILL_INLINE Words widen_pairs(Words a, Words b) { return {_mm256_madd_epi16(a.v, b.v)}; }

/// The sign moves to b, which is never -128; a's -128 becomes an unsigned 128.
BITMILL_INLINE Words signed_dot_pairs(Words a, Words b) {
  return dot_pairs({_mm256_abs_epi8(a.v)}, {_mm256_sign_epi8(b.v, a.v)});
}

// Floats

BITMILL_INLINE Floats operator+(Floats a, Floats b) { return {_mm256_add_ps(a.v, b.v)}; }
BITMILL_INLINE Floats operator-(Floats a, Floats b) { return {_mm256_sub_ps(a.v, b.v)}; }
BITMILL_INLINE Floats operator*(Floats a, Floats b) { return {_mm256_mul_ps(a.v, b.v)}; }
BITMILL_INLINE Floats operator/(Floats a, Floats b) { return {_mm256_div_ps(a.v, b.v)}; }
BITMILL_INLINE Floats larger(Floats a, Floats b) { return {_mm256_max_ps(a.v, b.v)}; }
BITMILL_INLINE Floats fma(Floats a, Floats b, Floats c) { return {_mm256_fmadd_ps(a.v, b.v, c.v)}; }
BITMILL_INLINE Floats to_floats(Words a) { return {_mm256_cvtepi32_ps(a.v)}; }
BITMILL_INLINE Floats as_floats(Words a) { return {_mm256_castsi256_ps(a.v)}; }
BITMILL_INLINE Words as_words(Floats a) { return {_mm256_castps_si256(a.v)}; }

/// The eight low halves, then the eight high ones.
BITMILL_INLINE __m256i sort_halves(Words a) {
  const __m128i order = _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15);
  return _mm256_permute4x64_epi64(_mm256_shuffle_epi8(a.v, _mm256_set_m128i(order, order)), 0xD8);
}
BITMILL_INLINE Floats low_half(Words a) {
  return {_mm256_cvtph_ps(_mm256_castsi256_si128(sort_halves(a)))};
}
BITMILL_INLINE Floats high_half(Words a) {
  return {_mm256_cvtph_ps(_mm256_extracti128_si256(sort_halves(a), 1))};
}
BITMILL_INLINE Floats splat_half(std::uint16_t bits) {
  return {_mm256_cvtph_ps(_mm_set1_epi16(static_cast<short>(bits)))};
}

BITMILL_INLINE float largest_lane(Floats a) {
  a = larger(a, {_mm256_permute2f128_ps(a.v, a.v, 1)});
  a = larger(a, {_mm256_permute_ps(a.v, 0x4E)});
  return _mm256_cvtss_f32(larger(a, {_mm256_permute_ps(a.v, 0xB1)}).v);
}

// Memory

BITMILL_INLINE Floats load_floats(const void* from) {
  return {_mm256_loadu_ps(static_cast<const float*>(from))};
}
BITMILL_INLINE void store_floats(float* to, Floats a) { _mm256_storeu_ps(to, a.v); }

BITMILL_INLINE void store_halves_apart(void* low, void* high, Words a) {
  _mm256_storeu2_m128i(static_cast<__m128i*>(high), static_cast<__m128i*>(low), sort_halves(a));
}

BITMILL_INLINE void store_rounded(void* to, Floats a) {
  const __m256i ints = _mm256_cvtps_epi32(a.v);
  const __m128i shorts =
      _mm_packs_epi32(_mm256_castsi256_si128(ints), _mm256_extracti128_si256(ints, 1));
  write(to, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}

// Gathers are broadcasts and blends. A broadcast from memory is only a load and a blend runs on any
// port, while the gather instruction is microcoded on AMD and on Intel with the Downfall fix.

BITMILL_INLINE Words gather(const std::byte* const* from, std::size_t offset) {
  __m256i word[lanes];
  BITMILL_UNROLL
  for (std::size_t lane = 0; lane < lanes; ++lane)
    word[lane] = splat(read<std::uint32_t>(from[lane] + offset)).v;
  const __m256i low = _mm256_blend_epi32(_mm256_blend_epi32(word[0], word[1], 0x02),
                                         _mm256_blend_epi32(word[2], word[3], 0x08), 0x0C);
  const __m256i high = _mm256_blend_epi32(_mm256_blend_epi32(word[4], word[5], 0x20),
                                          _mm256_blend_epi32(word[6], word[7], 0x80), 0xC0);
  return {_mm256_blend_epi32(low, high, 0xF0)};
}

BITMILL_INLINE Words load_word(const RowPointers& rows, std::size_t offset) {
  return gather(rows.data(), offset);
}

/// Sets one element, and with the first clears the others.
BITMILL_INLINE __m128i insert(__m128i part, std::size_t at, std::uint32_t entry) {
  const int bits = static_cast<int>(entry);
  if (at < 2) return at == 0 ? _mm_cvtsi32_si128(bits) : _mm_insert_epi32(part, bits, 1);
  return at == 2 ? _mm_insert_epi32(part, bits, 2) : _mm_insert_epi32(part, bits, 3);
}
BITMILL_INLINE __m128i insert(__m128i part, std::size_t at, std::uint64_t entry) {
  const auto bits = static_cast<long long>(entry);
  return at == 0 ? _mm_cvtsi64_si128(bits) : _mm_insert_epi64(part, bits, 1);
}

/// For eight of a vector's `Lanes` lanes. It goes lane by lane, to need few scalar registers.
template <class Index, std::size_t Lanes = lanes, class Entry>
BITMILL_INLINE void lookup(const Entry* table, const void* indices, std::size_t first, Words* out) {
  constexpr std::size_t count = 16 / sizeof(Entry);
  __m128i parts[count][lanes / count] = {};
  BITMILL_UNROLL
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < count; ++i) {
      __m128i& part = parts[i][lane / count];
      part = insert(part, lane % count, table[index_at<Index, Lanes>(indices, lane, first + i)]);
    }
  }
  BITMILL_UNROLL
  for (std::size_t i = 0; i < count; ++i) {
    if constexpr (sizeof(Entry) == 4) {
      out[i] = {_mm256_set_m128i(parts[i][1], parts[i][0])};
    } else {
      const Floats front = as_floats({_mm256_set_m128i(parts[i][2], parts[i][0])});
      const Floats back = as_floats({_mm256_set_m128i(parts[i][3], parts[i][1])});
      out[2 * i] = as_words({_mm256_shuffle_ps(front.v, back.v, 0x88)});
      out[2 * i + 1] = as_words({_mm256_shuffle_ps(front.v, back.v, 0xDD)});
    }
  }
}

/// Rows i and i + 4 share a register, so the transposition never crosses its halves.
BITMILL_INLINE void load_four_words(const RowPointers& rows, std::size_t offset, Words* out) {
  __m256i row[4];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i) {
    row[i] =
        _mm256_set_m128i(_mm_loadu_si128(reinterpret_cast<const __m128i*>(rows[i + 4] + offset)),
                         _mm_loadu_si128(reinterpret_cast<const __m128i*>(rows[i] + offset)));
  }
  const __m256i front01 = _mm256_unpacklo_epi32(row[0], row[1]);
  const __m256i front23 = _mm256_unpacklo_epi32(row[2], row[3]);
  const __m256i back01 = _mm256_unpackhi_epi32(row[0], row[1]);
  const __m256i back23 = _mm256_unpackhi_epi32(row[2], row[3]);
  out[0] = {_mm256_unpacklo_epi64(front01, front23)};
  out[1] = {_mm256_unpackhi_epi64(front01, front23)};
  out[2] = {_mm256_unpacklo_epi64(back01, back23)};
  out[3] = {_mm256_unpackhi_epi64(back01, back23)};
}

// Lanes along the rows

inline constexpr std::size_t lanes_along = 8;

template <class Unsigned>
BITMILL_INLINE Words load_along(const std::byte* const* rows, std::size_t offset) {
  if constexpr (sizeof(Unsigned) == 4) return as_words(load_floats(rows[0] + offset));
  if constexpr (sizeof(Unsigned) == 2)
    return {_mm256_cvtepu16_epi32(read<__m128i>(rows[0] + offset))};
  return {_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read<long long>(rows[0] + offset)))};
}
BITMILL_INLINE Floats load_halves_along(const std::byte* const* rows, std::size_t offset) {
  return {_mm256_cvtph_ps(read<__m128i>(rows[0] + offset))};
}
BITMILL_INLINE Floats repeat_along(const std::byte* from) { return load_floats(from); }

BITMILL_INLINE void add_row_sums(const Floats* four, float* to) {
  const __m256 fours =
      _mm256_hadd_ps(_mm256_hadd_ps(four[0].v, four[1].v), _mm256_hadd_ps(four[2].v, four[3].v));
  const __m128 eights = _mm_add_ps(_mm256_castps256_ps128(fours), _mm256_extractf128_ps(fours, 1));
  _mm_storeu_ps(to, _mm_add_ps(_mm_loadu_ps(to), eights));
}

// Trits

using ByteTiles = std::index_sequence<1, 2, 3, 4>;
using TritTiles = std::index_sequence<1, 2, 4, 6>;
using BitTiles = std::index_sequence<1>;
using ListTiles = std::index_sequence<1, 2, 4, 8>;

BITMILL_INLINE Words choose(Words mask, Words a, Words b) {
  return a ^ Words { _mm256_andnot_si256(mask.v, (a ^ b).v) };
}
BITMILL_INLINE Words xor3(Words a, Words b, Words c) { return a ^ b ^ c; }
BITMILL_INLINE Words majority(Words a, Words b, Words c) { return (a & b) | ((a ^ b) & c); }

BITMILL_INLINE Words count_bits(Words a) {
  const Words nibble = splat(0x0F0F0F0FU);
  return translate(a & nibble, nibble_bit_counts) + translate((a >> 4) & nibble, nibble_bit_counts);
}

BITMILL_INLINE Floats code_to_trit(Words a) {
  return {_mm256_permutevar_ps(_mm256_setr_ps(-1, 0, 1, 0, -1, 0, 1, 0), a.v)};
}
BITMILL_INLINE Words to_ints(Floats a) { return {_mm256_cvttps_epi32(a.v)}; }

// clang-format off
#include "bitmill/cpu/isa/avx2_float_codes.inl"
#include "bitmill/cpu/isa/x86_byte_sums.inl"
#include "bitmill/cpu/kernels/kernels.inl"
#include "bitmill/cpu/kernels/int8/pair_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace BITMILL_DETAIL::avx2
BITMILL_TARGET_END
