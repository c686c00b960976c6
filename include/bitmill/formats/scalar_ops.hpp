// The operations that format policies are written in, at their simplest: one lane.
//
// A lane is 32 bits of one row of W. Each instruction set in cpu/isa/ offers the same names over
// several lanes, and this file is their specification. CUDA kernels call the constexpr ones.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/formats/indices.hpp"

namespace bitmill::detail::scalar {

inline constexpr std::size_t lanes = 1;

using Words = std::uint32_t;  ///< With &, |, ^, +, -, << and >>.
using Floats = float;         ///< With + and *.

/// The start of each lane's row.
using RowPointers = std::array<const std::byte*, lanes>;

BITMILL_INLINE constexpr Words splat(std::uint32_t value) { return value; }
BITMILL_INLINE constexpr Floats splat(float value) { return value; }

/// The four bytes at `offset` of each row.
BITMILL_INLINE Words load_word(const RowPointers& rows, std::size_t offset) {
  return read<Words>(rows[0] + offset);
}

/// The sixteen bytes at `offset` of each row.
BITMILL_INLINE void load_four_words(const RowPointers& rows, std::size_t offset, Words* out) {
  for (std::size_t i = 0; i < 4; ++i) out[i] = load_word(rows, offset + 4 * i);
}

/// Byte by byte, wrapping.
BITMILL_INLINE constexpr Words add_bytes(Words a, Words b) {
  return ((a & 0x7F7F7F7F) + (b & 0x7F7F7F7F)) ^ ((a ^ b) & 0x80808080);
}
BITMILL_INLINE constexpr Words sub_bytes(Words a, Words b) { return ~add_bytes(~a, b); }

/// 0xFF in each byte where a > b as signed bytes, else 0.
BITMILL_INLINE Words greater_bytes(Words a, Words b) {
  Words mask = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    if (static_cast<std::int8_t>(a >> shift) > static_cast<std::int8_t>(b >> shift))
      mask |= 0xFFU << shift;
  }
  return mask;
}

/// 0xFF in byte i where bit `4 * nibble + i` is set, else 0.
BITMILL_INLINE Words bits_to_bytes(Words bits, std::size_t nibble) {
  return ((((bits >> (4 * nibble)) & 15) * 0x00204081) & 0x01010101) * 0xFF;
}

/// Replaces each byte, which must be below 16, by its entry in the table.
BITMILL_INLINE Words translate(Words nibbles, const std::array<std::uint8_t, 16>& table) {
  Words bytes = 0;
  for (int shift = 0; shift < 32; shift += 8)
    bytes |= Words{table[(nibbles >> shift) & 15]} << shift;
  return bytes;
}

/// Four words of entries of a table. Each lane's indices lie side by side through the words of
/// `indices`, which should already be in memory, and those from number `first` are used.
template <class Index, class Entry>
BITMILL_INLINE void lookup(const Entry* table, const Words* indices, std::size_t first,
                           Words* out) {
  for (std::size_t i = 0; i < 16 / sizeof(Entry); ++i)
    write(out + i * sizeof(Entry) / 4, table[index_at<Index, lanes>(indices, 0, first + i)]);
}

/// The signed byte at `index`, widened to 16 bits and held in both halves of the lane.
BITMILL_INLINE constexpr Words byte_as_pair(Words bytes, std::size_t index) {
  return static_cast<std::uint16_t>(static_cast<std::int8_t>(bytes >> (8 * index))) * 0x00010001U;
}

BITMILL_INLINE constexpr Floats as_floats(Words bits) { return std::bit_cast<float>(bits); }
BITMILL_INLINE constexpr Words as_words(Floats value) { return std::bit_cast<Words>(value); }

/// The IEEE half in the low or the high 16 bits.
BITMILL_INLINE Floats low_half(Words bits) {
  return half_to_float(static_cast<std::uint16_t>(bits));
}
BITMILL_INLINE Floats high_half(Words bits) { return low_half(bits >> 16); }

/// Floats need no decoding, so their lanes run along the rows instead: this many consecutive
/// weights from each of `lanes / lanes_along` rows.
inline constexpr std::size_t lanes_along = 1;

/// Those elements from `offset`, each widened to a lane.
template <class Unsigned>
BITMILL_INLINE Words load_along(const std::byte* const* rows, std::size_t offset) {
  return read<Unsigned>(rows[0] + offset);
}
BITMILL_INLINE Floats load_halves_along(const std::byte* const* rows, std::size_t offset) {
  return low_half(load_along<std::uint16_t>(rows, offset));
}

}  // namespace bitmill::detail::scalar
