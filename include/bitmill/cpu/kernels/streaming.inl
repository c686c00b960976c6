// The loop of the kernels that decode blocks in registers, while W streams in from memory.

/// A fused kernel reads up to so many bundles in turn.
inline constexpr std::size_t bundle_streams = most_bundle_streams * lanes / max_lanes;

constexpr std::size_t fused_rows(Storage storage) {
  return storage == Storage::plain ? lanes : bundle_streams * bundle_rows;
}

/// It asks for as much with each strip as a strip of a bundle takes.
template <Format F, Storage S>
using StripPrefetcher =
    RoundRobin<ceil_div(stored_layout<F, S>.bytes * 16 * bundle_rows, layout_of<F>.weights)>;

/// In place a micro-panel is one vector of rows. Packed, it is several bundles whose vectors take
/// short turns, and each turn prefetches a little of every bundle. `Body::multiply` adds some
/// blocks of a vector of rows, times the tokens, to their sums.
template <Format F, Storage S, std::size_t Tokens, class Body>
void multiply_fused(const MicroPanel& columns, const std::byte* /*panel*/,
                    const std::byte* const* tokens, float* sums) {
  const MicroPanel source = columns;
  const auto x = read<std::array<const std::byte*, Tokens>>(tokens);
  const Range all{0, source.cols / layout_of<F>.weights};
  constexpr std::size_t bytes = stored_layout<F, S>.bytes;
  constexpr std::size_t turn = (std::max)(std::size_t{1}, (Tokens == 1 ? 72 : 144) / bytes);
  constexpr std::size_t turn_bytes = turn * bytes * bundle_rows;
  std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(source.first_row) + source.lookahead +
                         source.first_col / layout_of<F>.weights * bytes * bundle_rows +
                         (prefetches_by_strip<F, S> ? turn_bytes : turn_bytes / 2);
  StripPrefetcher<F, S> prefetcher(source, ahead);
  if constexpr (S == Storage::plain) {
    Body::multiply(source, 0, all, prefetcher, x.data(), sums);
  } else {
    constexpr std::size_t share = turn * bytes * lanes / bundle_streams;
    for (std::size_t first = 0; first < all.end; first += turn) {
      for (std::size_t row = 0; row < source.rows * bundle_rows; row += lanes, ahead += share) {
        if constexpr (!prefetches_by_strip<F, S>) {
          BITMILL_UNROLL
          for (std::size_t i = 0; i < bundle_streams; ++i)
            prefetch<share>(ahead + i * source.row_distance);
        }
        Body::multiply(source, row, all.piece(first, turn), prefetcher, x.data(), sums + row);
      }
    }
  }
}
