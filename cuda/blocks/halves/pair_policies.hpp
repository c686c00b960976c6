// The format policies on two rows at once, since an mma takes two from each thread.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "blocks/policies.hpp"

namespace bitmill::detail::cu::blocks::pairs {

namespace codebooks = ops::codebooks;

inline constexpr std::size_t lanes = 2;
inline constexpr std::size_t lanes_along = 1;

template <class T>
struct Pair {
  T row[2];
};
using Words = Pair<u32>;
using Floats = Pair<float>;

#define BITMILL_ON_PAIRS(op)                                 \
  template <class T>                                         \
  BITMILL_DEVICE Pair<T> operator op(Pair<T> a, Pair<T> b) { \
    return {{a.row[0] op b.row[0], a.row[1] op b.row[1]}};   \
  }
BITMILL_ON_PAIRS(&)
BITMILL_ON_PAIRS(|)
BITMILL_ON_PAIRS(^)
BITMILL_ON_PAIRS(+)
BITMILL_ON_PAIRS(-)
BITMILL_ON_PAIRS(*)
#undef BITMILL_ON_PAIRS

BITMILL_DEVICE Words operator<<(Words a, int n) { return {{a.row[0] << n, a.row[1] << n}}; }
BITMILL_DEVICE Words operator>>(Words a, int n) { return {{a.row[0] >> n, a.row[1] >> n}}; }
BITMILL_DEVICE Words splat(u32 value) { return {{value, value}}; }
BITMILL_DEVICE Floats splat(float value) { return {{value, value}}; }

/// The pair of `of(0)` and `of(1)`.
template <class Of>
BITMILL_DEVICE auto both(Of of) {
  return Pair<decltype(of(0))>{{of(0), of(1)}};
}

// The operations of one row, on each of the two.
#define BITMILL_ON_EACH(name, parameters, ...)                  \
  BITMILL_DEVICE auto name parameters {                         \
    return both([&](int r) { return ops::name(__VA_ARGS__); }); \
  }
using NibbleTable = std::array<std::uint8_t, 16>;
BITMILL_ON_EACH(add_bytes, (Words a, Words b), a.row[r], b.row[r])
BITMILL_ON_EACH(sub_bytes, (Words a, Words b), a.row[r], b.row[r])
BITMILL_ON_EACH(greater_bytes, (Words a, Words b), a.row[r], b.row[r])
BITMILL_ON_EACH(bits_to_bytes, (Words bits, std::size_t nibble), bits.row[r], nibble)
BITMILL_ON_EACH(translate, (Words nibbles, const NibbleTable& table), nibbles.row[r], table)
BITMILL_ON_EACH(byte_as_pair, (Words bytes, std::size_t index), bytes.row[r], index)
BITMILL_ON_EACH(as_floats, (Words bits), bits.row[r])
BITMILL_ON_EACH(as_words, (Floats value), value.row[r])
BITMILL_ON_EACH(low_half, (Words bits), bits.row[r])
BITMILL_ON_EACH(high_half, (Words bits), bits.row[r])
#undef BITMILL_ON_EACH

template <class Index, class Entry>
BITMILL_DEVICE void lookup(const Entry* table, const Words* indices, std::size_t first,
                           Words* out) {
  BITMILL_DEVICE_UNROLL
  for (std::size_t i = 0; i < 4; ++i) {
    out[i] = both([&](int r) {
      const auto word = [&](std::size_t j) { return indices[j].row[r]; };
      return ops::looked_up<Index>(table, word, first, i);
    });
  }
}

/// A unit of two rows, which moves from shared memory to registers as the policy asks for its
/// pieces of 16 bytes. Once the policy's loops are unrolled, `missing` is a constant everywhere.
struct StagedUnit {
  static constexpr unsigned piece_pitch = 512;

  Pair<const std::byte*> first_piece;
  Words* words;
  u32 missing;  ///< A bit for each piece that is not yet among the words.

  BITMILL_DEVICE void hold(std::size_t piece) {
    if ((missing >> piece & 1) == 0) return;
    missing &= ~(1U << piece);
    const auto loaded = both(
        [&](int r) { return ptx::load<Vec<u32, 4>>(first_piece.row[r] + piece * piece_pitch); });
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 4; ++i) words[4 * piece + i] = {{loaded.row[0][i], loaded.row[1][i]}};
  }

  BITMILL_DEVICE Words word(std::size_t index) {
    hold(index / 4);
    return words[index];
  }
};
using RowPointers = StagedUnit*;

BITMILL_DEVICE Words load_word(RowPointers unit, std::size_t offset) {
  const Words low = unit->word(offset / 4);
  if (offset % 4 == 0) return low;
  const Words high = unit->word(offset / 4 + 1);
  const auto shift = static_cast<unsigned>(offset % 4 * 8);
  return both([&](int r) { return ptx::funnel_right(low.row[r], high.row[r], shift); });
}

BITMILL_DEVICE void load_four_words(RowPointers unit, std::size_t offset, Words* out) {
  BITMILL_DEVICE_UNROLL
  for (std::size_t i = 0; i < 4; ++i) out[i] = load_word(unit, offset + 4 * i);
}

#include "blocks/device_policies.inl"

}  // namespace bitmill::detail::cu::blocks::pairs
