// The loop around a BitCounter. An instruction set with a better way to count includes it again.

/// The band must list consecutive cells from the tokens' start, a multiple of four of them.
/// `Counts` is like ByteCounts.
template <class Counts>
void multiply_bits(const TritBand& band, const std::byte* panel, const std::byte* const* tokens,
                   float* sums) {
  constexpr std::size_t run = 4 * Counts::most;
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
        eights = eights + Counts::count(counter.add_four(w + i, v, x + i));
      total = total + (Counts::total(eights) << 3);
    }
    const Words rest = Counts::count(counter.ones) + (Counts::count(counter.twos) << 1) +
                       (Counts::count(counter.fours) << 2);
    add_to(sums + v * lanes, total + Counts::total(rest));
  }
}
