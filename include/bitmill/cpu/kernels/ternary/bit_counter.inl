// Trits times trits, by counting bits.
//
// A product plus one is 0, 1 or 2. These are added up in bit-sliced counters, with one bit position
// for each k of a word, so that one count serves where the plain formula has four, and only every
// fourth word needs a population count at all.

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

/// Population counts that are kept in bytes.
struct ByteCounts {
  static constexpr std::size_t most = 15;  ///< That may be added up. Each is at most 8.

  static BITMILL_INLINE Words count(Words bits) { return count_bits(bits); }
  static BITMILL_INLINE Words total(Words counts) {
    const Words low = splat(0x00FF00FFU);
    return widen_pairs((counts & low) + ((counts >> 8) & low), splat(0x00010001U));
  }
};
