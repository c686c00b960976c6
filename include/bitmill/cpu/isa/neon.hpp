// AArch64's NEON. formats/scalar_ops.hpp and kernels/kernels.inl specify the operations.
//
// A vector is two registers. Sums of floats then have the order that they have with AVX2, and the
// halves share their loads of X.
#pragma once

#include <arm_neon.h>

#include "bitmill/cpu/kernels/prelude.hpp"

namespace BITMILL_DETAIL::neon {

inline constexpr std::size_t lanes = 8;
inline constexpr std::size_t panel_vectors = 2;
inline constexpr bool has_short_dots = false;
struct FusedTiles {
  using Dear = std::index_sequence<1>;
  using Codebook = Dear;
  using Cheap = std::index_sequence<1, 2, 3>;
  using Signed = Cheap;
};
template <bool OneRun>  // with several runs, the totals need registers too
using Int8Tiles =
    std::conditional_t<OneRun, std::index_sequence<1, 2, 3, 4>, std::index_sequence<1, 2, 3>>;
using ColumnTiles = std::index_sequence<1, 2, 4, 6>;
using DotTiles = std::index_sequence<1, 2, 3>;

struct Words {
  uint32x4_t low, high;
};
struct Floats {
  float32x4_t low, high;
};
using RowPointers = std::array<const std::byte*, lanes>;

template <class To, class From>
BITMILL_INLINE To view(From a) {
  return reinterpret_cast<To>(a);
}

/// Applies `operation` to the low registers and to the high ones, each seen as an `In`.
template <class In, class Out = Words>
BITMILL_INLINE Out each(auto operation, auto... a) {
  using Register = decltype(Out::low);
  return {view<Register>(operation(view<In>(a.low)...)),
          view<Register>(operation(view<In>(a.high)...))};
}

BITMILL_INLINE Words splat(std::uint32_t value) { return {vdupq_n_u32(value), vdupq_n_u32(value)}; }
BITMILL_INLINE Floats splat(float value) { return {vdupq_n_f32(value), vdupq_n_f32(value)}; }

/// There are registers enough to leave the compiler alone.
template <class Vector>
BITMILL_INLINE Vector pinned(Vector a) {
  return a;
}

// Lanes of 32 bits

BITMILL_INLINE Words operator&(Words a, Words b) { return {a.low & b.low, a.high & b.high}; }
BITMILL_INLINE Words operator|(Words a, Words b) { return {a.low | b.low, a.high | b.high}; }
BITMILL_INLINE Words operator^(Words a, Words b) { return {a.low ^ b.low, a.high ^ b.high}; }
BITMILL_INLINE Words operator+(Words a, Words b) { return {a.low + b.low, a.high + b.high}; }
BITMILL_INLINE Words operator-(Words a, Words b) { return {a.low - b.low, a.high - b.high}; }
BITMILL_INLINE Words operator<<(Words a, int count) { return {a.low << count, a.high << count}; }
BITMILL_INLINE Words operator>>(Words a, int count) { return {a.low >> count, a.high >> count}; }
BITMILL_INLINE Words multiply_ints(Words a, Words b) { return {a.low * b.low, a.high * b.high}; }
BITMILL_INLINE Words shift_right_signed(Words a, int count) {
  return each<int32x4_t>([count](auto v) { return v >> count; }, a);
}
BITMILL_INLINE Words max_int(Words a, Words b) {
  return {vmaxq_u32(a.low, b.low), vmaxq_u32(a.high, b.high)};
}
BITMILL_INLINE std::uint32_t max_lane(Words a) { return vmaxvq_u32(vmaxq_u32(a.low, a.high)); }

// Bytes

BITMILL_INLINE Words add_bytes(Words a, Words b) {
  return each<uint8x16_t>([](auto x, auto y) { return x + y; }, a, b);
}
BITMILL_INLINE Words sub_bytes(Words a, Words b) {
  return each<uint8x16_t>([](auto x, auto y) { return x - y; }, a, b);
}
BITMILL_INLINE Words greater_bytes(Words a, Words b) {
  return each<int8x16_t>([](auto x, auto y) { return vcgtq_s8(x, y); }, a, b);
}

/// Each lane's byte `index`, in all four of its bytes.
BITMILL_INLINE Words repeat_byte(Words a, std::size_t index) {
  const uint32x4_t first{0, 0x04040404, 0x08080808, 0x0C0C0C0C};
  const auto order = view<uint8x16_t>(first + static_cast<std::uint32_t>(index * 0x01010101));
  return each<uint8x16_t>([order](auto v) { return vqtbl1q_u8(v, order); }, a);
}

BITMILL_INLINE Words bits_to_bytes(Words bits, std::size_t nibble) {
  return each<uint8x16_t>([](auto x, auto y) { return vtstq_u8(x, y); },
                          repeat_byte(bits, nibble / 2), splat(0x08040201U << (4 * (nibble % 2))));
}

BITMILL_INLINE Words byte_as_pair(Words bytes, std::size_t index) {
  return each<int16x8_t>([](auto v) { return v >> 8; }, repeat_byte(bytes, index));
}

BITMILL_INLINE Words translate(Words nibbles, const std::array<std::uint8_t, 16>& table) {
  const uint8x16_t entries = vld1q_u8(table.data());
  return each<uint8x16_t>([entries](auto v) { return vqtbl1q_u8(entries, v); }, nibbles);
}

// Dot products

inline constexpr Dots quad_kind = Dots::signed_quads;

/// Two products fit in 16 bits, since no activation is -128.
BITMILL_INLINE Words dot_quads(Words sums, Words codes, const std::uint32_t* x, std::size_t quad) {
  const auto four = view<int8x16_t>(vld1q_dup_u32(x + quad));
  return each<int8x16_t>(
      [four](auto sum, auto w) {
        const int16x8_t pairs =
            vpaddq_s16(vmull_s8(vget_low_s8(w), vget_low_s8(four)), vmull_high_s8(w, four));
        return vpadalq_s16(view<int32x4_t>(sum), pairs);
      },
      sums, codes);
}

BITMILL_INLINE Words widen_pairs(Words a, Words b) {
  return each<int16x8_t>(
      [](auto x, auto y) {
        return vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
      },
      a, b);
}

// Floats

BITMILL_INLINE Floats operator+(Floats a, Floats b) { return {a.low + b.low, a.high + b.high}; }
BITMILL_INLINE Floats operator-(Floats a, Floats b) { return {a.low - b.low, a.high - b.high}; }
BITMILL_INLINE Floats operator*(Floats a, Floats b) { return {a.low * b.low, a.high * b.high}; }
BITMILL_INLINE Floats operator/(Floats a, Floats b) { return {a.low / b.low, a.high / b.high}; }
BITMILL_INLINE Floats larger(Floats a, Floats b) {
  return {vmaxq_f32(a.low, b.low), vmaxq_f32(a.high, b.high)};
}
BITMILL_INLINE float largest_lane(Floats a) { return vmaxvq_f32(vmaxq_f32(a.low, a.high)); }
BITMILL_INLINE Floats fma(Floats a, Floats b, Floats c) {
  return {vfmaq_f32(c.low, a.low, b.low), vfmaq_f32(c.high, a.high, b.high)};
}
BITMILL_INLINE Floats pick_float(const std::array<float, 16>& table, Words index) {
  const uint8x16x4_t entries = vld1q_u8_x4(reinterpret_cast<const std::uint8_t*>(table.data()));
  const Words bytes = multiply_ints(index & splat(15U), splat(0x04040404U)) + splat(0x03020100U);
  return each<uint8x16_t, Floats>([&](auto v) { return vqtbl4q_u8(entries, v); }, bytes);
}
BITMILL_INLINE Floats to_floats(Words a) {
  return each<int32x4_t, Floats>([](auto v) { return vcvtq_f32_s32(v); }, a);
}
BITMILL_INLINE Floats as_floats(Words a) {
  return {view<float32x4_t>(a.low), view<float32x4_t>(a.high)};
}
BITMILL_INLINE Words as_words(Floats a) {
  return {view<uint32x4_t>(a.low), view<uint32x4_t>(a.high)};
}

BITMILL_INLINE Floats widen_halves(uint16x8_t bits) {
  const auto halves = view<float16x8_t>(bits);
  return {vcvt_f32_f16(vget_low_f16(halves)), vcvt_high_f32_f16(halves)};
}
BITMILL_INLINE Floats low_half(Words a) {
  return widen_halves(vuzp1q_u16(view<uint16x8_t>(a.low), view<uint16x8_t>(a.high)));
}
BITMILL_INLINE Floats high_half(Words a) {
  return widen_halves(vuzp2q_u16(view<uint16x8_t>(a.low), view<uint16x8_t>(a.high)));
}
BITMILL_INLINE Floats splat_half(std::uint16_t bits) { return widen_halves(vdupq_n_u16(bits)); }

// Memory

template <class Register>
BITMILL_INLINE Register load(const void* from) {
  return view<Register>(vld1q_u8(static_cast<const std::uint8_t*>(from)));
}

BITMILL_INLINE Floats load_floats(const void* from) {
  return {load<float32x4_t>(from), load<float32x4_t>(static_cast<const std::byte*>(from) + 16)};
}
BITMILL_INLINE void store_floats(float* to, Floats a) {
  write(to, a.low);
  write(to + 4, a.high);
}

BITMILL_INLINE void store_halves_apart(void* low, void* high, Words a) {
  write(low, vuzp1q_u16(view<uint16x8_t>(a.low), view<uint16x8_t>(a.high)));
  write(high, vuzp2q_u16(view<uint16x8_t>(a.low), view<uint16x8_t>(a.high)));
}

BITMILL_INLINE void store_rounded(void* to, Floats a) {
  const auto rounded = [](float32x4_t v) { return view<int16x8_t>(vcvtq_s32_f32(vrndiq_f32(v))); };
  write(to, vmovn_s16(vuzp1q_s16(rounded(a.low), rounded(a.high))));
}

BITMILL_INLINE Words load_word(const RowPointers& rows, std::size_t offset) {
  const auto word = [&](std::size_t lane) { return read<std::uint32_t>(rows[lane] + offset); };
  return {uint32x4_t{word(0), word(1), word(2), word(3)},
          uint32x4_t{word(4), word(5), word(6), word(7)}};
}

template <class Index, class Entry>
BITMILL_INLINE void lookup(const Entry* table, const Words* indices, std::size_t first,
                           Words* out) {
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 16 / sizeof(Entry); ++i) {
    const auto at = [&](std::size_t lane) {
      return table[index_at<Index, lanes>(indices, lane, first + i)];
    };
    if constexpr (sizeof(Entry) == 4) {
      out[i] = {uint32x4_t{at(0), at(1), at(2), at(3)}, uint32x4_t{at(4), at(5), at(6), at(7)}};
    } else {
      const auto two = [&](std::size_t lane) {
        return view<uint32x4_t>(uint64x2_t{at(lane), at(lane + 1)});
      };
      const Words front{two(0), two(4)};
      const Words back{two(2), two(6)};
      out[2 * i] = {vuzp1q_u32(front.low, back.low), vuzp1q_u32(front.high, back.high)};
      out[2 * i + 1] = {vuzp2q_u32(front.low, back.low), vuzp2q_u32(front.high, back.high)};
    }
  }
}

/// Interleaves the front halves of each two registers, in elements of 32 or 64 bits.
template <int Bits>
BITMILL_INLINE Words zip_fronts(Words a, Words b) {
  if constexpr (Bits == 32) return {vzip1q_u32(a.low, b.low), vzip1q_u32(a.high, b.high)};
  return each<uint64x2_t>([](auto x, auto y) { return vzip1q_u64(x, y); }, a, b);
}

template <int Bits>
BITMILL_INLINE Words zip_backs(Words a, Words b) {
  if constexpr (Bits == 32) return {vzip2q_u32(a.low, b.low), vzip2q_u32(a.high, b.high)};
  return each<uint64x2_t>([](auto x, auto y) { return vzip2q_u64(x, y); }, a, b);
}

BITMILL_INLINE void load_four_words(const RowPointers& rows, std::size_t offset, Words* out) {
  Words row[4];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i)
    row[i] = {load<uint32x4_t>(rows[i] + offset), load<uint32x4_t>(rows[i + 4] + offset)};
  const Words front01 = zip_fronts<32>(row[0], row[1]);
  const Words front23 = zip_fronts<32>(row[2], row[3]);
  const Words back01 = zip_backs<32>(row[0], row[1]);
  const Words back23 = zip_backs<32>(row[2], row[3]);
  out[0] = zip_fronts<64>(front01, front23);
  out[1] = zip_backs<64>(front01, front23);
  out[2] = zip_fronts<64>(back01, back23);
  out[3] = zip_backs<64>(back01, back23);
}

// Lanes along the rows

inline constexpr std::size_t lanes_along = 8;

template <class Unsigned>
BITMILL_INLINE Words load_along(const std::byte* const* rows, std::size_t offset) {
  const std::byte* from = rows[0] + offset;
  if constexpr (sizeof(Unsigned) == 4) return as_words(load_floats(from));
  const uint16x8_t shorts =
      sizeof(Unsigned) == 2 ? load<uint16x8_t>(from) : vmovl_u8(read<uint8x8_t>(from));
  return {vmovl_u16(vget_low_u16(shorts)), vmovl_high_u16(shorts)};
}
BITMILL_INLINE Floats load_halves_along(const std::byte* const* rows, std::size_t offset) {
  return widen_halves(load<uint16x8_t>(rows[0] + offset));
}
BITMILL_INLINE Floats repeat_along(const std::byte* from) { return load_floats(from); }

BITMILL_INLINE void add_row_sums(const Floats* four, float* to) {
  const auto pairs = [four](std::size_t row) { return vpaddq_f32(four[row].low, four[row].high); };
  const float32x4_t eights =
      vpaddq_f32(vpaddq_f32(pairs(0), pairs(1)), vpaddq_f32(pairs(2), pairs(3)));
  vst1q_f32(to, vld1q_f32(to) + eights);
}

// Trits

using ByteTiles = std::index_sequence<1, 2, 3, 4>;
using TritTiles = std::index_sequence<1, 2, 4, 6>;
using BitTiles = std::index_sequence<1>;
using ListTiles = std::index_sequence<1, 2, 4, 8>;

BITMILL_INLINE Words choose(Words mask, Words a, Words b) {
  return {vbslq_u32(mask.low, a.low, b.low), vbslq_u32(mask.high, a.high, b.high)};
}
BITMILL_INLINE Words xor3(Words a, Words b, Words c) { return a ^ b ^ c; }
BITMILL_INLINE Words majority(Words a, Words b, Words c) { return choose(a ^ b, c, a); }

BITMILL_INLINE Words count_bits(Words a) {
  return each<uint8x16_t>([](auto v) { return vcntq_u8(v); }, a);
}

BITMILL_INLINE Floats code_to_trit(Words a) { return to_floats((a & splat(3U)) - splat(1U)); }
BITMILL_INLINE Words to_ints(Floats a) {
  return each<float32x4_t>([](auto v) { return vcvtq_s32_f32(v); }, a);
}

// clang-format off
#include "bitmill/cpu/kernels/kernels.inl"
#include "bitmill/cpu/kernels/int8/quad_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace BITMILL_DETAIL::neon
