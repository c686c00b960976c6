// xsimd, on the vector unit that the program is compiled for. formats/scalar_ops.hpp and
// kernels/kernels.inl specify the operations. Only what xsimd has had since 8.1 is used.
#pragma once

#include <numeric>

#include "bitmill/cpu/kernels/prelude.hpp"
#include "bitmill/cpu/platform/xsimd.hpp"

namespace BITMILL_DETAIL::portable {

// An x86 CPU with wider integer vectors than SSE's runs the tuned kernels instead.
#if defined(__SSE4_1__)
using Arch = xsimd::sse4_1;
#elif BITMILL_X86_64
using Arch = xsimd::sse2;
#else
using Arch = xsimd::default_arch;
#endif

template <class T>
using Batch = xsimd::batch<T, Arch>;

inline constexpr std::size_t lanes = Batch<float>::size;
inline constexpr std::size_t panel_vectors = bundle_rows / lanes;
inline constexpr bool has_short_dots = false;
struct FusedTiles {
  using Dear = std::index_sequence<>;
  using Codebook = Dear;
  using Cheap = std::index_sequence<>;
  using Signed = Cheap;
};
template <bool OneRun>
using Int8Tiles = std::index_sequence<1>;
using ColumnTiles = std::index_sequence<1, 2>;
using DotTiles = std::index_sequence<1, 2>;
static_assert(lanes <= max_lanes, "a source of ternary weights must fill whole vectors");

struct Words {
  Batch<std::uint32_t> v;
};
struct Floats {
  Batch<float> v;
};
using RowPointers = std::array<const std::byte*, lanes>;

template <class To, class From>
BITMILL_INLINE Batch<To> view(Batch<From> a) {
#if XSIMD_VERSION_MAJOR >= 11
  return xsimd::bitwise_cast<To>(a);
#else
  return xsimd::bitwise_cast<Batch<To>>(a);
#endif
}

template <class T>
BITMILL_INLINE Batch<T> as(Words a) {
  return view<T>(a.v);
}

template <class T>
BITMILL_INLINE Words words(Batch<T> a) {
  return {view<std::uint32_t>(a)};
}

BITMILL_INLINE Words splat(std::uint32_t value) { return {Batch<std::uint32_t>(value)}; }
BITMILL_INLINE Floats splat(float value) { return {Batch<float>(value)}; }

template <class Vector>
BITMILL_INLINE Vector pinned(Vector a) {
  BITMILL_PIN(a.v.data);
  return a;
}

// Lanes of 32 bits

BITMILL_INLINE Words operator&(Words a, Words b) { return {a.v & b.v}; }
BITMILL_INLINE Words operator|(Words a, Words b) { return {a.v | b.v}; }
BITMILL_INLINE Words operator^(Words a, Words b) { return {a.v ^ b.v}; }
BITMILL_INLINE Words operator+(Words a, Words b) { return {a.v + b.v}; }
BITMILL_INLINE Words operator-(Words a, Words b) { return {a.v - b.v}; }
BITMILL_INLINE Words operator<<(Words a, int count) { return {a.v << count}; }
BITMILL_INLINE Words operator>>(Words a, int count) { return {a.v >> count}; }
BITMILL_INLINE Words shift_right_signed(Words a, int count) {
  return words(as<std::int32_t>(a) >> count);
}
BITMILL_INLINE Words max_int(Words a, Words b) {
  return words((xsimd::max)(as<std::int32_t>(a), as<std::int32_t>(b)));
}

BITMILL_INLINE std::array<std::uint32_t, lanes> to_array(Words a) {
  std::array<std::uint32_t, lanes> values;
  a.v.store_unaligned(values.data());
  return values;
}

BITMILL_INLINE std::uint32_t max_lane(Words a) {
  const auto values = to_array(a);
  return *std::max_element(values.begin(), values.end());
}

/// All ones in each element where a > b.
template <class T>
BITMILL_INLINE Words greater(Words a, Words b) {
  return words(xsimd::select(as<T>(a) > as<T>(b), Batch<T>(T{-1}), Batch<T>(T{0})));
}

BITMILL_INLINE Words choose(Words mask, Words if_set, Words if_clear) {
  return if_clear ^ (mask & (if_set ^ if_clear));
}

// Bytes

BITMILL_INLINE Words add_bytes(Words a, Words b) {
  return words(as<std::uint8_t>(a) + as<std::uint8_t>(b));
}
BITMILL_INLINE Words sub_bytes(Words a, Words b) {
  return words(as<std::uint8_t>(a) - as<std::uint8_t>(b));
}
BITMILL_INLINE Words greater_bytes(Words a, Words b) { return greater<std::int8_t>(a, b); }

/// Each lane's byte `index`, in the high byte of both its halves.
BITMILL_INLINE Words byte_to_tops(Words a, std::size_t index) {
  const Words top = (a << static_cast<int>(24 - 8 * index)) & splat(0xFF000000U);
  return top | (top >> 16);
}

BITMILL_INLINE Words byte_as_pair(Words bytes, std::size_t index) {
  return words(as<std::int16_t>(byte_to_tops(bytes, index)) >> 8);
}

BITMILL_INLINE Words bits_to_bytes(Words bits, std::size_t nibble) {
  const Words tops = byte_to_tops(bits >> static_cast<int>(4 * (nibble % 2)), nibble / 2);
  return greater_bytes((tops | (tops >> 8)) & splat(0x08040201U), splat(0U));
}

/// A tree of choices by the four bits, since not every vector unit has a byte shuffle.
inline Words translate(Words nibbles, const std::array<std::uint8_t, 16>& table) {
  Words entries[16];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 16; ++i) entries[i] = splat(table[i] * 0x01010101U);
  BITMILL_UNROLL
  for (std::uint32_t bit = 8; bit != 0; bit /= 2) {
    const Words set = greater_bytes(nibbles & splat(bit * 0x01010101U), splat(0U));
    BITMILL_UNROLL
    for (std::uint32_t i = 0; i < bit; ++i) entries[i] = choose(set, entries[i + bit], entries[i]);
  }
  return entries[0];
}

// Pairs

BITMILL_INLINE Batch<std::int16_t> even_bytes(Words a) { return (as<std::int16_t>(a) << 8) >> 8; }
BITMILL_INLINE Batch<std::int16_t> odd_bytes(Words a) { return as<std::int16_t>(a) >> 8; }

BITMILL_INLINE Words signed_dot_pairs(Words a, Words b) {
  return words(even_bytes(a) * even_bytes(b) + odd_bytes(a) * odd_bytes(b));
}

/// Biased codes stay below 128, where they read the same as signed bytes.
BITMILL_INLINE Words dot_pairs(Words a, Words b) { return signed_dot_pairs(a, b); }

BITMILL_INLINE Words add_pairs(Words a, Words b) {
  return pinned(words(as<std::uint16_t>(a) + as<std::uint16_t>(b)));
}

BITMILL_INLINE Floats to_floats(Words a) { return {xsimd::to_float(as<std::int32_t>(a))}; }

/// In floats, where sums below 2^24 are exact: SSE2 cannot multiply 32-bit integers.
BITMILL_INLINE Words widen_pairs(Words a, Words b) {
  const auto low =
      to_floats(shift_right_signed(a << 16, 16)).v * to_floats(shift_right_signed(b << 16, 16)).v;
  const auto high = to_floats(shift_right_signed(a, 16)).v * to_floats(shift_right_signed(b, 16)).v;
  return words(xsimd::to_int(low + high));
}

// Floats

BITMILL_INLINE Floats operator+(Floats a, Floats b) { return {a.v + b.v}; }
BITMILL_INLINE Floats operator-(Floats a, Floats b) { return {a.v - b.v}; }
BITMILL_INLINE Floats operator*(Floats a, Floats b) { return {a.v * b.v}; }
BITMILL_INLINE Floats operator/(Floats a, Floats b) { return {a.v / b.v}; }
BITMILL_INLINE Floats larger(Floats a, Floats b) { return {xsimd::select(a.v > b.v, a.v, b.v)}; }
BITMILL_INLINE Floats fma(Floats a, Floats b, Floats c) { return {xsimd::fma(a.v, b.v, c.v)}; }
BITMILL_INLINE Floats as_floats(Words a) { return {as<float>(a)}; }
BITMILL_INLINE Words as_words(Floats a) { return words(a.v); }

/// The steps of half_to_float.
BITMILL_INLINE Floats low_half(Words a) {
  const Words magnitude = a & splat(0x7FFFU);
  const Words special = greater<std::int32_t>(magnitude, splat(0x7BFFU)) & splat(float_infinity);
  const Words normal = ((magnitude << 13) + splat(half_rebias)) | special;
  const Words subnormal = as_words(to_floats(magnitude) * splat(0x1p-24F));
  const Words sign = (a << 16) & splat(float_sign);
  return as_floats(choose(greater<std::int32_t>(magnitude, splat(0x3FFU)), normal, subnormal) |
                   sign);
}
BITMILL_INLINE Floats high_half(Words a) { return low_half(a >> 16); }
BITMILL_INLINE Floats splat_half(std::uint16_t bits) { return splat(half_to_float(bits)); }

BITMILL_INLINE Floats pick_float(const std::array<float, 16>& table, Words index) {
  const auto indices = to_array(index);
  std::array<float, lanes> values;
  for (std::size_t lane = 0; lane < lanes; ++lane) values[lane] = table[indices[lane] % 16];
  return read<Floats>(values.data());
}

BITMILL_INLINE float largest_lane(Floats a) {
  const auto values = read<std::array<float, lanes>>(&a);
  return *std::max_element(values.begin(), values.end());
}

// Memory

BITMILL_INLINE Floats load_floats(const void* from) { return read<Floats>(from); }
BITMILL_INLINE void store_floats(float* to, Floats a) { a.v.store_unaligned(to); }

BITMILL_INLINE void store_halves_apart(void* low, void* high, Words a) {
  const auto values = to_array(a);
  for (std::size_t lane = 0; lane < lanes; ++lane) {
    write(skip_bytes(low, 2 * lane), static_cast<std::uint16_t>(values[lane]));
    write(skip_bytes(high, 2 * lane), static_cast<std::uint16_t>(values[lane] >> 16));
  }
}

BITMILL_INLINE void store_rounded(void* to, Floats a) {
  const auto rounded = to_array(words(xsimd::to_int(xsimd::nearbyint(a.v))));
  for (std::size_t lane = 0; lane < lanes; ++lane)
    static_cast<std::byte*>(to)[lane] = static_cast<std::byte>(rounded[lane]);
}

template <std::size_t... Lane>
BITMILL_INLINE Words gather(const RowPointers& from, std::size_t offset,
                            std::index_sequence<Lane...>) {
  return {Batch<std::uint32_t>{read<std::uint32_t>(from[Lane] + offset)...}};
}

BITMILL_INLINE Words load_word(const RowPointers& rows, std::size_t offset) {
  return gather(rows, offset, std::make_index_sequence<lanes>());
}

template <class Index, class Entry>
BITMILL_INLINE void lookup(const Entry* table, const Words* indices, std::size_t first,
                           Words* out) {
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 16 / sizeof(Entry); ++i) {
    RowPointers entries;
    BITMILL_UNROLL
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      entries[lane] = reinterpret_cast<const std::byte*>(
          table + index_at<Index, lanes>(indices, lane, first + i));
    }
    *out++ = load_word(entries, 0);
    if constexpr (sizeof(Entry) == 8) *out++ = load_word(entries, 4);
  }
}

BITMILL_INLINE void load_four_words(const RowPointers& rows, std::size_t offset, Words* out) {
  if constexpr (lanes == 4) {
    Batch<std::uint32_t> row[4];
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) row[i] = read<Words>(rows[i] + offset).v;
    const auto front02 = xsimd::zip_lo(row[0], row[2]);
    const auto front13 = xsimd::zip_lo(row[1], row[3]);
    const auto back02 = xsimd::zip_hi(row[0], row[2]);
    const auto back13 = xsimd::zip_hi(row[1], row[3]);
    out[0] = {xsimd::zip_lo(front02, front13)};
    out[1] = {xsimd::zip_hi(front02, front13)};
    out[2] = {xsimd::zip_lo(back02, back13)};
    out[3] = {xsimd::zip_hi(back02, back13)};
  } else {
    for (std::size_t i = 0; i < 4; ++i) out[i] = load_word(rows, offset + 4 * i);
  }
}

// Lanes along the rows

inline constexpr std::size_t lanes_along = lanes;

template <class Unsigned>
BITMILL_INLINE Words load_along(const std::byte* const* rows, std::size_t offset) {
  if constexpr (sizeof(Unsigned) == 4) {
    return read<Words>(rows[0] + offset);
  } else if constexpr (lanes == 4 && sizeof(Unsigned) == 2) {
    const Batch<std::uint64_t> shorts(read<std::uint64_t>(rows[0] + offset));
    return words(
        xsimd::zip_lo(view<std::uint16_t>(shorts), Batch<std::uint16_t>(std::uint16_t{0})));
  } else {
    return {Batch<std::uint32_t>::load_unaligned(
        read<std::array<Unsigned, lanes>>(rows[0] + offset).data())};
  }
}
BITMILL_INLINE Floats load_halves_along(const std::byte* const* rows, std::size_t offset) {
  return low_half(load_along<std::uint16_t>(rows, offset));
}
BITMILL_INLINE Floats repeat_along(const std::byte* from) { return load_floats(from); }

BITMILL_INLINE void add_row_sums(const Floats* four, float* to) {
  for (std::size_t row = 0; row < 4; ++row) {
    const auto sums = read<std::array<float, lanes>>(&four[row]);
    to[row] += std::accumulate(sums.begin(), sums.end(), 0.0F);
  }
}

// Trits

using ByteTiles = std::index_sequence<1, 2>;
using TritTiles = std::index_sequence<1, 2>;
using BitTiles = std::index_sequence<1>;
using ListTiles = std::index_sequence<1, 2, 4, 8>;

BITMILL_INLINE Words xor3(Words a, Words b, Words c) { return a ^ b ^ c; }
BITMILL_INLINE Words majority(Words a, Words b, Words c) { return (a & b) | ((a ^ b) & c); }

BITMILL_INLINE Words count_bits(Words a) {
  const Words twos = sub_bytes(a, (a >> 1) & splat(0x55555555U));
  const Words fours = (twos & splat(0x33333333U)) + ((twos >> 2) & splat(0x33333333U));
  return (fours + (fours >> 4)) & splat(0x0F0F0F0FU);
}

BITMILL_INLINE Floats code_to_trit(Words a) { return to_floats((a & splat(3U)) + splat(~0U)); }
BITMILL_INLINE Words to_ints(Floats a) { return words(xsimd::to_int(a.v)); }

// clang-format off
#include "bitmill/cpu/kernels/kernels.inl"
#include "bitmill/cpu/kernels/int8/pair_dots.inl"
#include "bitmill/cpu/kernels/dot_kernels.inl"
// clang-format on

}  // namespace BITMILL_DETAIL::portable
