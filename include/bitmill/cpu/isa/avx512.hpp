// AVX-512 F, BW, DQ and VL. formats/scalar_ops.hpp and kernels/kernels.inl specify the operations.
#pragma once

#include "bitmill/cpu/isa/avx2.hpp"
#include "bitmill/cpu/kernels/prelude.hpp"
#include "bitmill/cpu/platform/x86_intrinsics.hpp"

BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
namespace BITMILL_DETAIL::avx512 {

inline constexpr std::size_t lanes = 16;
inline constexpr std::size_t panel_vectors = 2;
inline constexpr bool has_short_dots = true;
struct FusedTiles {
  using Dear = std::index_sequence<1>;
  using Codebook = Dear;
  using Cheap = std::index_sequence<1, 2, 3>;
  using Signed = std::index_sequence<1, 2, 3, 8>;
};
template <bool OneRun>
using Int8Tiles = std::index_sequence<1, 2, 4, 6>;
using ColumnTiles = std::index_sequence<1, 2, 4, 8, 12>;
using DotTiles = std::index_sequence<1, 2, 3, 4, 5, 6>;

struct Words {
  __m512i v;
};
struct Floats {
  __m512 v;
};
using RowPointers = std::array<const std::byte*, lanes>;

BITMILL_INLINE Words splat(std::uint32_t value) {
  const int bits = static_cast<int>(value);
  if (BITMILL_COSTLY_CONSTANT(value)) return {_mm512_broadcastd_epi32(_mm_cvtsi32_si128(bits))};
  return {_mm512_set1_epi32(bits)};
}
BITMILL_INLINE Floats splat(float value) { return {_mm512_set1_ps(value)}; }

template <class Vector>
BITMILL_INLINE Vector pinned(Vector a) {
  BITMILL_PIN(a.v);
  return a;
}

// Lanes of 32 bits

BITMILL_INLINE Words operator&(Words a, Words b) { return {_mm512_and_si512(a.v, b.v)}; }
BITMILL_INLINE Words operator|(Words a, Words b) { return {_mm512_or_si512(a.v, b.v)}; }
BITMILL_INLINE Words operator^(Words a, Words b) { return {_mm512_xor_si512(a.v, b.v)}; }
BITMILL_INLINE Words operator+(Words a, Words b) { return {_mm512_add_epi32(a.v, b.v)}; }
BITMILL_INLINE Words operator-(Words a, Words b) { return {_mm512_sub_epi32(a.v, b.v)}; }
BITMILL_INLINE Words multiply_ints(Words a, Words b) { return {_mm512_mullo_epi32(a.v, b.v)}; }
BITMILL_INLINE Words max_int(Words a, Words b) { return {_mm512_max_epi32(a.v, b.v)}; }
BITMILL_INLINE std::uint32_t max_lane(Words a) {
  return static_cast<std::uint32_t>(_mm512_reduce_max_epi32(a.v));
}

// Compilers disagree on whether these take a signed count, and a byte converts to either.
BITMILL_INLINE Words operator<<(Words a, int count) {
  return {_mm512_slli_epi32(a.v, static_cast<std::uint8_t>(count))};
}
BITMILL_INLINE Words operator>>(Words a, int count) {
  return {_mm512_srli_epi32(a.v, static_cast<std::uint8_t>(count))};
}
BITMILL_INLINE Words shift_right_signed(Words a, int count) {
  return {_mm512_srai_epi32(a.v, static_cast<std::uint8_t>(count))};
}

// Bytes

BITMILL_INLINE Words add_bytes(Words a, Words b) { return {_mm512_add_epi8(a.v, b.v)}; }
BITMILL_INLINE Words sub_bytes(Words a, Words b) { return {_mm512_sub_epi8(a.v, b.v)}; }
BITMILL_INLINE Words greater_bytes(Words a, Words b) {
  return {_mm512_movm_epi8(_mm512_cmpgt_epi8_mask(a.v, b.v))};
}

/// Each lane's byte `index`, in all four of its bytes.
BITMILL_INLINE __m512i repeat_byte(Words a, std::size_t index) {
  const int first = static_cast<int>(index) * 0x01010101;
  return _mm512_shuffle_epi8(
      a.v, _mm512_set4_epi32(first + 0x0C0C0C0C, first + 0x08080808, first + 0x04040404, first));
}

BITMILL_INLINE Words bits_to_bytes(Words bits, std::size_t nibble) {
  const __m512i wanted = splat(0x08040201U << (4 * (nibble % 2))).v;
  return {_mm512_movm_epi8(_mm512_test_epi8_mask(repeat_byte(bits, nibble / 2), wanted))};
}

BITMILL_INLINE Words add_or_subtract(Words a, Words b, Words bits, std::size_t nibble) {
  const __mmask64 set = _mm512_test_epi8_mask(repeat_byte(bits, nibble / 2),
                                              splat(0x08040201U << (4 * (nibble % 2))).v);
  return {_mm512_mask_sub_epi8(add_bytes(a, b).v, set, a.v, b.v)};
}

BITMILL_INLINE Words byte_as_pair(Words bytes, std::size_t index) {
  return {_mm512_srai_epi16(repeat_byte(bytes, index), 8)};
}

BITMILL_INLINE Words translate(Words nibbles, const std::array<std::uint8_t, 16>& table) {
  return {_mm512_shuffle_epi8(_mm512_broadcast_i32x4(read<__m128i>(table.data())), nibbles.v)};
}

// Pairs

BITMILL_INLINE Words dot_pairs(Words a, Words b) { return {_mm512_maddubs_epi16(a.v, b.v)}; }
BITMILL_INLINE Words add_pairs(Words a, Words b) {
  return pinned(Words{_mm512_add_epi16(a.v, b.v)});
}
BITMILL_INLINE Words raise_low_bytes(Words a) { return {_mm512_slli_epi16(a.v, 8)}; }
BITMILL_INLINE Words widen_pairs(Words a, Words b) { return {_mm512_madd_epi16(a.v, b.v)}; }

/// The sign moves to b, which is never -128; a's -128 becomes an unsigned 128.
BITMILL_INLINE Words signed_dot_pairs(Words a, Words b) {
  const __m512i flipped =
      _mm512_mask_sub_epi8(b.v, _mm512_movepi8_mask(a.v), _mm512_setzero_si512(), b.v);
  return dot_pairs({_mm512_abs_epi8(a.v)}, {flipped});
}

// Floats

BITMILL_INLINE Floats operator+(Floats a, Floats b) { return {_mm512_add_ps(a.v, b.v)}; }
BITMILL_INLINE Floats operator-(Floats a, Floats b) { return {_mm512_sub_ps(a.v, b.v)}; }
BITMILL_INLINE Floats operator*(Floats a, Floats b) { return {_mm512_mul_ps(a.v, b.v)}; }
BITMILL_INLINE Floats operator/(Floats a, Floats b) { return {_mm512_div_ps(a.v, b.v)}; }
BITMILL_INLINE Floats larger(Floats a, Floats b) { return {_mm512_max_ps(a.v, b.v)}; }
BITMILL_INLINE Floats fma(Floats a, Floats b, Floats c) { return {_mm512_fmadd_ps(a.v, b.v, c.v)}; }
BITMILL_INLINE Floats pick_float(const std::array<float, 16>& table, Words index) {
  return {_mm512_permutexvar_ps(index.v, _mm512_loadu_ps(table.data()))};
}
BITMILL_INLINE Floats to_floats(Words a) { return {_mm512_cvtepi32_ps(a.v)}; }
BITMILL_INLINE Floats as_floats(Words a) { return {_mm512_castsi512_ps(a.v)}; }
BITMILL_INLINE Words as_words(Floats a) { return {_mm512_castps_si512(a.v)}; }
BITMILL_INLINE Floats low_half(Words a) { return {_mm512_cvtph_ps(_mm512_cvtepi32_epi16(a.v))}; }
BITMILL_INLINE Floats high_half(Words a) { return low_half(a >> 16); }
BITMILL_INLINE Floats splat_half(std::uint16_t bits) {
  return {_mm512_cvtph_ps(_mm256_set1_epi16(static_cast<short>(bits)))};
}

/// The bytes are sorted by their place in a lane, so that each conversion finds its 16 side by
/// side.
BITMILL_INLINE void widen_e4m3(Words codes, Floats* four) {
  const __m512i by_place = _mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 2, 6, 8, 12, 10, 14, 1, 5, 3, 7, 9, 13, 11, 15),
      _mm512_shuffle_epi8(codes.v,
                          _mm512_set4_epi32(0x0F0B0703, 0x0E0A0602, 0x0D090501, 0x0C080400)));
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; i += 2) {
    const __m512i tops = i == 0 ? _mm512_unpacklo_epi8(_mm512_setzero_si512(), by_place)
                                : _mm512_unpackhi_epi8(_mm512_setzero_si512(), by_place);
    // The shift copies the sign into the exponent. This clears it, or sets it where a NaN carries.
    const __m512i shifted = _mm512_srai_epi16(tops, 1);
    const __m512i halves = _mm512_ternarylogic_epi32(
        _mm512_add_epi16(shifted, splat(0x00800080U).v), shifted, splat(0x40004000U).v, 0x6C);
    four[i] = {_mm512_cvtph_ps(_mm512_castsi512_si256(halves))};
    four[i + 1] = {_mm512_cvtph_ps(_mm512_extracti64x4_epi64(halves, 1))};
  }
}

BITMILL_INLINE float largest_lane(Floats a) {
  a = larger(a, {_mm512_shuffle_f32x4(a.v, a.v, 0x4E)});
  a = larger(a, {_mm512_shuffle_f32x4(a.v, a.v, 0xB1)});
  a = larger(a, {_mm512_permute_ps(a.v, 0x4E)});
  return _mm512_cvtss_f32(larger(a, {_mm512_permute_ps(a.v, 0xB1)}).v);
}

// Memory

BITMILL_INLINE Floats load_floats(const void* from) { return {_mm512_loadu_ps(from)}; }
BITMILL_INLINE void store_floats(float* to, Floats a) { _mm512_storeu_ps(to, a.v); }

BITMILL_INLINE void store_halves_apart(void* low, void* high, Words a) {
  const __m512i pairs = _mm512_set4_epi32(0x0F0E0B0A, 0x07060302, 0x0D0C0908, 0x05040100);
  const __m512i sorted = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
                                                  _mm512_shuffle_epi8(a.v, pairs));
  _mm256_storeu_si256(static_cast<__m256i*>(low), _mm512_castsi512_si256(sorted));
  _mm256_storeu_si256(static_cast<__m256i*>(high), _mm512_extracti64x4_epi64(sorted, 1));
}

BITMILL_INLINE void widen_bytes(const void* from, void* even, void* odd) {
  const __m256i pairs = _mm256_loadu_si256(static_cast<const __m256i*>(from));
  _mm256_storeu_si256(static_cast<__m256i*>(even),
                      _mm256_srai_epi16(_mm256_slli_epi16(pairs, 8), 8));
  _mm256_storeu_si256(static_cast<__m256i*>(odd), _mm256_srai_epi16(pairs, 8));
}

BITMILL_INLINE void store_rounded(void* to, Floats a) {
  _mm_storeu_si128(static_cast<__m128i*>(to), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(a.v)));
}

// Gathers are two of AVX2's, which say why they avoid the gather instruction.

BITMILL_INLINE Words join(avx2::Words low, avx2::Words high) {
  return {_mm512_inserti64x4(_mm512_castsi256_si512(low.v), high.v, 1)};
}

BITMILL_INLINE Words load_word(const RowPointers& rows, std::size_t offset) {
  return join(avx2::gather(rows.data(), offset), avx2::gather(rows.data() + avx2::lanes, offset));
}

template <class Index, class Entry>
BITMILL_INLINE void lookup(const Entry* table, const Words* indices, std::size_t first,
                           Words* out) {
  avx2::Words low[4];
  avx2::Words high[4];
  avx2::lookup<Index, lanes>(table, indices, first, low);
  avx2::lookup<Index, lanes>(table, skip_bytes(indices, sizeof(avx2::Words)), first, high);
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i) out[i] = join(low[i], high[i]);
}

#include "bitmill/cpu/isa/avx512_codebooks.inl"

/// Rows i, i + 4, i + 8 and i + 12 share a register, so the transposition stays within its
/// quarters.
BITMILL_INLINE void load_four_words(const RowPointers& rows, std::size_t offset, Words* out) {
  __m512i row[4];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i) {
    row[i] = _mm512_castsi128_si512(read<__m128i>(rows[i] + offset));
    row[i] = _mm512_inserti32x4(row[i], read<__m128i>(rows[i + 4] + offset), 1);
    row[i] = _mm512_inserti32x4(row[i], read<__m128i>(rows[i + 8] + offset), 2);
    row[i] = _mm512_inserti32x4(row[i], read<__m128i>(rows[i + 12] + offset), 3);
  }
  const __m512i front01 = _mm512_unpacklo_epi32(row[0], row[1]);
  const __m512i front23 = _mm512_unpacklo_epi32(row[2], row[3]);
  const __m512i back01 = _mm512_unpackhi_epi32(row[0], row[1]);
  const __m512i back23 = _mm512_unpackhi_epi32(row[2], row[3]);
  out[0] = {_mm512_unpacklo_epi64(front01, front23)};
  out[1] = {_mm512_unpackhi_epi64(front01, front23)};
  out[2] = {_mm512_unpacklo_epi64(back01, back23)};
  out[3] = {_mm512_unpackhi_epi64(back01, back23)};
}

// Lanes along the rows: two rows a vector, so that a row has the same eight sums as with AVX2.

inline constexpr std::size_t lanes_along = 8;

BITMILL_INLINE __m256i load_shorts_along(const std::byte* const* rows, std::size_t offset) {
  return _mm256_set_m128i(read<__m128i>(rows[1] + offset), read<__m128i>(rows[0] + offset));
}

template <class Unsigned>
BITMILL_INLINE Words load_along(const std::byte* const* rows, std::size_t offset) {
  if constexpr (sizeof(Unsigned) == 2)
    return {_mm512_cvtepu16_epi32(load_shorts_along(rows, offset))};
  return join(avx2::load_along<Unsigned>(rows, offset),
              avx2::load_along<Unsigned>(rows + 1, offset));
}
BITMILL_INLINE Floats load_halves_along(const std::byte* const* rows, std::size_t offset) {
  return {_mm512_cvtph_ps(load_shorts_along(rows, offset))};
}

template <class Unsigned>
BITMILL_INLINE Words load_along(AdjacentRows rows, std::size_t offset) {
  if constexpr (sizeof(Unsigned) == 4) return as_words(load_floats(rows.first + offset));
  if constexpr (sizeof(Unsigned) == 2)
    return {_mm512_cvtepu16_epi32(avx2::as_words(avx2::load_floats(rows.first + offset)).v)};
  return {_mm512_cvtepu8_epi32(read<__m128i>(rows.first + offset))};
}
BITMILL_INLINE Floats load_halves_along(AdjacentRows rows, std::size_t offset) {
  return {_mm512_cvtph_ps(avx2::as_words(avx2::load_floats(rows.first + offset)).v)};
}

BITMILL_INLINE Floats repeat_along(const std::byte* from) {
  return {_mm512_broadcast_f32x8(avx2::load_floats(from).v)};
}

/// In each quarter, the sums of a's two pairs of neighbours and then of b's.
BITMILL_INLINE __m512 add_neighbours(__m512 a, __m512 b) {
  return _mm512_add_ps(_mm512_shuffle_ps(a, b, 0x88), _mm512_shuffle_ps(a, b, 0xDD));
}

BITMILL_INLINE void add_row_sums(const Floats* four, float* to) {
  const __m512 fours =
      add_neighbours(add_neighbours(four[0].v, four[1].v), add_neighbours(four[2].v, four[3].v));
  const __m512i order = _mm512_setr_epi32(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
  const __m512 by_row = _mm512_permutexvar_ps(order, fours);
  const __m256 eights =
      _mm256_add_ps(_mm512_castps512_ps256(by_row), _mm512_extractf32x8_ps(by_row, 1));
  _mm256_storeu_ps(to, _mm256_add_ps(_mm256_loadu_ps(to), eights));
}

// Trits

using ByteTiles = std::index_sequence<1, 2, 4, 8>;
using TritTiles = std::index_sequence<1, 2, 4, 8, 12>;
using BitTiles = std::index_sequence<1, 2, 4>;
using ListTiles = std::index_sequence<1, 2, 4>;

BITMILL_INLINE Words choose(Words mask, Words a, Words b) {
  return {_mm512_ternarylogic_epi32(mask.v, a.v, b.v, 0xCA)};
}
BITMILL_INLINE Words xor3(Words a, Words b, Words c) {
  return {_mm512_ternarylogic_epi32(a.v, b.v, c.v, 0x96)};
}
BITMILL_INLINE Words majority(Words a, Words b, Words c) {
  return {_mm512_ternarylogic_epi32(a.v, b.v, c.v, 0xE8)};
}

/// Three operations, of which none overwrites an operand that is needed again. The ones change
/// exactly where the product is zero, so the last operation can tell those places from them.
BITMILL_INLINE Words add_trit_products(Words& ones, Words w_zero, Words w_plus, Words x_zero,
                                       Words x_minus) {
  const __m512i before = ones.v;
  const Words flipped = xor3(x_minus, w_plus, ones);
  ones.v = _mm512_ternarylogic_epi32(x_zero.v, w_zero.v, before, 0x56);  // (a | b) ^ c
  return {_mm512_ternarylogic_epi32(flipped.v, ones.v, before, 0x3A)};   // b == c ? a ^ c : c
}

BITMILL_INLINE Words count_bits(Words a) {
  const Words nibble = splat(0x0F0F0F0FU);
  return translate(a & nibble, nibble_bit_counts) + translate((a >> 4) & nibble, nibble_bit_counts);
}

BITMILL_INLINE Floats code_to_trit(Words a) {
  return {_mm512_permutevar_ps(_mm512_setr4_ps(-1, 0, 1, 0), a.v)};
}
BITMILL_INLINE Words to_ints(Floats a) { return {_mm512_cvttps_epi32(a.v)}; }

// clang-format off
#include "bitmill/cpu/isa/x86_byte_sums.inl"
#include "bitmill/cpu/kernels/kernels.inl"
#include "bitmill/cpu/kernels/int8/pair_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace BITMILL_DETAIL::avx512
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
