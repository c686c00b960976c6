// The loop around a BitCounter. An instruction set with a better way to count includes it again.

/// The bundle must list consecutive cells from the tokens' start, a multiple of four of them.
/// `Counts` is like ByteCounts.
template <class Counts, std::size_t Tokens>
void multiply_bits(const CellList& bundle, const std::byte* panel, const std::byte* const* tokens,
                   float* sums) {
  constexpr std::size_t run = 4 * Counts::most;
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
          eights[t] = eights[t] + Counts::count(counters[t].add_four(w + i, v, x[t] + i));
      }
      BITMILL_UNROLL
      for (std::size_t t = 0; t < Tokens; ++t)
        totals[t] = totals[t] + (Counts::total(eights[t]) << 3);
    }
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t) {
      const Words rest = Counts::count(counters[t].ones) + (Counts::count(counters[t].twos) << 1) +
                         (Counts::count(counters[t].fours) << 2);
      add_to(sums + t * bundle_rows + v * lanes, totals[t] + Counts::total(rest));
    }
  }
}

template <class Counts, std::size_t... T>
constexpr TritKernel make_bit_kernels(std::index_sequence<T...>) {
  return {.x = trit_words_layout<BitWord>,
          .from_panel = {bundle_rows, {T...}, {multiply_bits<Counts, T>...}},
          .decode = decode_bits,
          .panel_cell_bytes = sizeof(BitCell)};
}
