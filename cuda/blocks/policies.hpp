// The format policies as device code: the operations of formats/scalar_ops.hpp on one GPU thread,
// then the registry once more.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/formats/registry.hpp"
#include "kernel.hpp"

namespace bitmill::detail::cu::blocks::ops {

namespace codebooks {
#define BITMILL_TABLE __device__ constexpr
#include "bitmill/formats/codebooks.inl"
#undef BITMILL_TABLE
}  // namespace codebooks

// Those that are constexpr serve as they are. The definitions below hide the others.
using namespace scalar;

/// A row's blocks are in registers by the time they are decoded, so every offset must be a constant
/// once the policy's loops are unrolled.
using RowPointers = const Words*;

BITMILL_DEVICE Words load_word(RowPointers row, std::size_t offset) {
  const Words* word = row + offset / 4;
  if (offset % 4 == 0) return word[0];
  return ptx::funnel_right(word[0], word[1], static_cast<unsigned>(offset % 4 * 8));
}

BITMILL_DEVICE void load_four_words(RowPointers row, std::size_t offset, Words* out) {
  BITMILL_DEVICE_UNROLL
  for (std::size_t i = 0; i < 4; ++i) out[i] = load_word(row, offset + 4 * i);
}

/// 0xFF in each byte whose top bit is set, else 0.
BITMILL_DEVICE Words spread_top_bits(Words bytes) { return ptx::prmt(bytes, 0, 0xBA98); }

BITMILL_DEVICE Words greater_bytes(Words a, Words b) {
  // The top bit of each byte says whether the low seven bits of a exceed those of b.
  const Words low_greater = (a & 0x7F7F7F7F) + (~b & 0x7F7F7F7F);
  return spread_top_bits((~a & b) | (~(a ^ b) & low_greater));
}

BITMILL_DEVICE Words bits_to_bytes(Words bits, std::size_t nibble) {
  const std::size_t shift = nibble % 2 * 4;  // the two nibbles of a byte share the first shift
  const Words four = (bits >> (nibble / 2 * 8)) & (15U << shift);
  return spread_top_bits(four * (0x10204080U >> shift));
}

/// One permute picks among eight bytes, so each half of the table takes one.
BITMILL_DEVICE Words translate(Words nibbles, const std::array<std::uint8_t, 16>& table) {
  Words entries[4] = {};
  BITMILL_DEVICE_UNROLL
  for (std::size_t i = 0; i < 16; ++i) entries[i / 4] |= Words{table[i]} << (i % 4 * 8);
  const Words selector = ptx::prmt(nibbles + (nibbles >> 4), 0, 0x4420);
  const Words low = ptx::prmt(entries[0], entries[1], selector);
  const Words high = ptx::prmt(entries[2], entries[3], selector ^ 0x8888);
  // In the wrong half a permute gives an entry's sign, which for a table below 128 is no bit at
  // all.
  if (((entries[0] | entries[1] | entries[2] | entries[3]) & 0x80808080) == 0) return low | high;
  const Words is_high = spread_top_bits(nibbles << 4);
  return (high & is_high) | (low & ~is_high);
}

/// Word `i` of what lookup() gives. `word(j)` is word j of the indices.
template <class Index, class Entry, class IndexWord>
BITMILL_DEVICE Words looked_up(const Entry* table, IndexWord word, std::size_t first,
                               std::size_t i) {
  const std::size_t byte = (first + 4 * i / sizeof(Entry)) * sizeof(Index);
  const Entry entry = table[static_cast<Index>(word(byte / 4) >> (8 * (byte % 4)))];
  return static_cast<Words>(entry >> (32 * i % (8 * sizeof(Entry))));
}

template <class Index, class Entry>
BITMILL_DEVICE void lookup(const Entry* table, const Words* indices, std::size_t first,
                           Words* out) {
  const auto word = [&](std::size_t j) { return indices[j]; };
  BITMILL_DEVICE_UNROLL
  for (std::size_t i = 0; i < 4; ++i) out[i] = looked_up<Index>(table, word, first, i);
}

BITMILL_DEVICE Floats low_half(Words bits) { return ptx::half_to_float(bits & 0xFFFF); }
BITMILL_DEVICE Floats high_half(Words bits) { return ptx::half_to_float(bits >> 16); }

#include "blocks/device_policies.inl"

}  // namespace bitmill::detail::cu::blocks::ops
