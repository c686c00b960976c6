// Trits times trits, by counting bits.
//
// A product plus one is 0, 1 or 2. These are added up in bit-sliced counters, with one bit position
// for each k of a word, so that one count serves where the plain formula has four, and only every
// fourth word needs a population count at all.

/// A cell as two planes, with their bits in the order of a BitWord.
struct BitCell {
  Words zero[band_vectors];
  Words plus[band_vectors];
};

inline void unpack_bits(const TritBand& cells, std::byte* panel) {
  const TritBand band = cells;
  auto* out = reinterpret_cast<BitCell*>(panel);
  const Words low = splat(0x55555555U);
  for (std::size_t visit = 0; visit < band.count; ++visit) {
    const Cell& cell = cell_at(band, visit);
    prefetch_for(band, visit);  // counting has no slots to spare for it
    BITMILL_UNROLL
    for (std::size_t v = 0; v < band_vectors; ++v) {
      // Swaps the first half's high bits with the second's low ones.
      const CellWords words = words_of(cell, v);
      const Words swapped = ((words.halves[0] >> 1) ^ words.halves[1]) & low;
      out[visit].zero[v] = words.halves[0] ^ (swapped << 1);
      out[visit].plus[v] = words.halves[1] ^ swapped;
    }
  }
}

/// Adds two bits to a counter's digit, and returns the carry.
BITMILL_INLINE Words carry_save(Words& digit, Words a, Words b) {
  const Words carry = majority(a, b, digit);
  digit = xor3(a, b, digit);
  return carry;
}

struct BitCounter {
  Words ones;
  Words twos;
  Words fours;

  /// Adds four words, and returns the carry into the eights.
  BITMILL_INLINE Words add_four(const BitCell* w, std::size_t vector, const BitWord* x) {
    Words into_fours[2];
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 2; ++i) {
      const Words first = add_word(w[2 * i], vector, x[2 * i]);
      const Words second = add_word(w[2 * i + 1], vector, x[2 * i + 1]);
      into_fours[i] = carry_save(twos, first, second);
    }
    return carry_save(fours, into_fours[0], into_fours[1]);
  }

  /// A zero product adds 1. Any other adds 0 or 2, which is the carry itself.
  BITMILL_INLINE Words add_word(const BitCell& w, std::size_t vector, const BitWord& x) {
    const Words zero = w.zero[vector] | splat(x.zero);
    const Words carry = choose(zero, ones, w.plus[vector] ^ splat(x.minus));
    ones = pinned(ones ^ zero);
    return carry;
  }
};

/// `weight` times the sum of each lane's bytes, which must be below 128.
BITMILL_INLINE Words sum_bytes(Words bytes, std::uint32_t weight) {
  return sum_pairs(dot_pairs(bytes, splat_byte(weight)));
}

/// The band must list consecutive cells from the tokens' start, a multiple of four of them.
inline void multiply_bits(const TritBand& band, const std::byte* panel,
                          const std::byte* const* tokens, float* sums) {
  constexpr std::size_t run = 4 * 15;  // a byte's count grows by up to 8 for each four words
  const auto* w = reinterpret_cast<const BitCell*>(panel);
  const auto* x = reinterpret_cast<const BitWord*>(tokens[0]);
  const std::size_t count = band.count;

  BITMILL_NO_UNROLL
  for (std::size_t v = 0; v < band_vectors; ++v) {
    BitCounter counter{splat(0U), splat(0U), splat(0U)};
    Words total = splat(0U - static_cast<std::uint32_t>(count * word_trits));
    for (std::size_t first = 0; first < count; first += run) {
      Words eights = splat(0U);
      const std::size_t end = (std::min)(first + run, count);
      for (std::size_t i = first; i < end; i += 4)
        eights = eights + count_bits(counter.add_four(w + i, v, x + i));
      total = total + sum_bytes(eights, 8);
    }
    const Words rest = count_bits(counter.ones) + (count_bits(counter.twos) << 1) +
                       (count_bits(counter.fours) << 2);
    add_to(sums + v * lanes, total + sum_bytes(rest, 1));
  }
}
