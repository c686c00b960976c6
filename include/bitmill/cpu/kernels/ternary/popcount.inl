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

/// Adds each product plus one to `ones`, and returns the carry. A zero product adds 1. Any other
/// adds 0 or 2, which is the carry itself. This is a template so that an instruction set's own
/// version is preferred.
template <class = void>
BITMILL_INLINE Words add_trit_products(Words& ones, Words w_zero, Words w_plus, Words x_zero,
                                       Words x_minus) {
  const Words zero = w_zero | x_zero;
  const Words carry = choose(zero, ones, w_plus ^ x_minus);
  ones = pinned(ones ^ zero);
  return carry;
}

BITMILL_INLINE Words add_word(Words& ones, const BitCell& w, std::size_t vector, const BitWord& x) {
  return add_trit_products(ones, w.zero[vector], w.plus[vector], splat(x.zero), splat(x.minus));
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
      const Words first = add_word(ones, w[2 * i], vector, x[2 * i]);
      const Words second = add_word(ones, w[2 * i + 1], vector, x[2 * i + 1]);
      into_fours[i] = carry_save(twos, first, second);
    }
    return carry_save(fours, into_fours[0], into_fours[1]);
  }
};

/// Adds up a lane's four counts from count_bits.
BITMILL_INLINE Words add_byte_counts(Words counts) {
  const Words low = splat(0x00FF00FFU);
  return widen_pairs((counts & low) + ((counts >> 8) & low), splat(0x00010001U));
}

/// The bundle must list consecutive cells from the tokens' start, a multiple of four of them.
template <std::size_t Tokens>
void multiply_bits(const CellList& bundle, const std::byte* panel, const std::byte* const* tokens,
                   float* sums) {
  constexpr std::size_t run = 4 * 15;  // so many counts of at most 8 fit in a byte
  const auto* w = reinterpret_cast<const BitCell*>(panel);
  const auto x = read<std::array<const BitWord*, Tokens>>(tokens);
  const std::size_t count = bundle.count;

  BITMILL_NO_UNROLL
  for (std::size_t v = 0; v < bundle_vectors; ++v) {
    BitCounter counters[Tokens];
    Words totals[Tokens];
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t) {
      counters[t] = {splat(0U), splat(0U), splat(0U)};
      totals[t] = splat(0U - static_cast<std::uint32_t>(count * word_trits));
    }
    for (std::size_t first = 0; first < count; first += run) {
      Words eights[Tokens];
      BITMILL_UNROLL
      for (Words& sum : eights) sum = splat(0U);
      const std::size_t end = (std::min)(first + run, count);
      for (std::size_t i = first; i < end; i += 4) {
        BITMILL_UNROLL
        for (std::size_t t = 0; t < Tokens; ++t)
          eights[t] = eights[t] + count_bits(counters[t].add_four(w + i, v, x[t] + i));
      }
      BITMILL_UNROLL
      for (std::size_t t = 0; t < Tokens; ++t)
        totals[t] = totals[t] + (add_byte_counts(eights[t]) << 3);
    }
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t) {
      const Words rest = count_bits(counters[t].ones) + (count_bits(counters[t].twos) << 1) +
                         (count_bits(counters[t].fours) << 2);
      add_to(sums + t * bundle_rows + v * lanes, totals[t] + add_byte_counts(rest));
    }
  }
}

template <std::size_t... T>
constexpr TritKernel make_bit_kernels(std::index_sequence<T...>) {
  return {.x = trit_words_layout<BitWord>,
          .from_panel = {bundle_rows, {T...}, {multiply_bits<T>...}},
          .decode = decode_bits<true>,  // counting has no slots to spare for prefetches
          .panel_cell_bytes = sizeof(BitCell)};
}
