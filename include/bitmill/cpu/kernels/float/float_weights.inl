// Float formats times float activations, as dot products along the rows.
//
// Within each run of 512 columns a row keeps eight sums, by k modulo 8. They are then added as a
// binary tree, and the runs in ascending k. Both kernels do this in multiply_run, so a row of Y has
// the same bits whichever of them computes it.

inline constexpr std::size_t dot_run = 512;

inline constexpr std::size_t rows_per_vector = lanes / lanes_along;
inline constexpr std::size_t dot_tile_rows = 4 * rows_per_vector;
inline constexpr std::size_t dot_rows = (std::max)(dot_tile_rows, std::size_t{8});

/// A chunk is `lanes_along` columns. This is one chunk of a tile's rows.
struct FloatChunk {
  Floats vectors[4];
};

/// A copy of the `bytes` with which a row ends inside a chunk, padded with zeros.
struct Padded {
  std::byte chunk[lanes_along * sizeof(float)];

  BITMILL_INLINE const std::byte* copy(const std::byte* from, std::size_t bytes) {
    std::memset(chunk, 0, sizeof(chunk));
    std::memcpy(chunk, from, bytes);
    return chunk;
  }
};

/// A tile's rows where they lie.
template <Format F, bool MayPrefetchTwice = false>
struct FloatsInPlace {
  static constexpr std::size_t chunk_bytes = lanes_along * layout_of<F>.bytes;
  static constexpr std::size_t chunks_per_prefetch = 1;
  RowReader<F, dot_tile_rows, chunk_bytes> reader;

  BITMILL_INLINE void prefetch_for(std::size_t chunk) const {
    reader.prefetch_for(chunk);
    if (MayPrefetchTwice && reader.early != 0)
      reader.template prefetch_for<Cache::l2>(chunk, reader.early);
  }

  BITMILL_INLINE Floats vector(std::size_t chunk, std::size_t v) const {
    return Policy<F>::load(&reader.rows[v * rows_per_vector], chunk * chunk_bytes);
  }

  /// A chunk of fewer columns than the others.
  BITMILL_INLINE FloatChunk partial(std::size_t chunk, std::size_t cols) const {
    const auto from = reader.rows;
    Padded copies[dot_tile_rows];
    const std::byte* rows[dot_tile_rows];
    for (std::size_t i = 0; i < dot_tile_rows; ++i)
      rows[i] = copies[i].copy(from[i] + chunk * chunk_bytes, cols * layout_of<F>.bytes);
    FloatChunk out;
    for (std::size_t v = 0; v < 4; ++v)
      out.vectors[v] = Policy<F>::load(rows + v * rows_per_vector, 0);
    return out;
  }
};

/// A tile's rows in a panel, which is [tile][chunk] of FloatChunk.
struct FloatsInPanel {
  /// The tiles down a micro-panel share the visits to its PrefetchSchedule.
  static constexpr std::size_t chunks_per_prefetch =
      PrefetchSchedule::cols / lanes_along * (dot_rows / dot_tile_rows);
  const FloatChunk* chunks;
  Prefetcher* prefetcher = nullptr;

  static constexpr std::size_t start_of(std::size_t row) {
    return row / dot_tile_rows * (dot_run / lanes_along);
  }

  BITMILL_INLINE void prefetch_for(std::size_t) const { prefetcher->next(); }
  BITMILL_INLINE Floats vector(std::size_t chunk, std::size_t v) const {
    return chunks[chunk].vectors[v];
  }
  BITMILL_INLINE FloatChunk partial(std::size_t chunk, std::size_t) const { return chunks[chunk]; }
};

/// The tile, the tokens and a single vector of weights fill the registers exactly.
template <std::size_t Tokens, class Weights>
BITMILL_INLINE void multiply_chunk(const Weights& w, const std::byte* const* tokens,
                                   std::size_t chunk, FloatChunk* tile) {
  Floats x[Tokens];
  BITMILL_UNROLL
  for (std::size_t t = 0; t < Tokens; ++t)
    x[t] = pinned(repeat_along(tokens[t] + chunk * lanes_along * sizeof(float)));
  BITMILL_UNROLL
  for (std::size_t v = 0; v < 4; ++v) {
    const Floats weights = pinned(w.vector(chunk, v));
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t)
      tile[t].vectors[v] = pinned(fma(weights, x[t], tile[t].vectors[v]));
  }
}

/// Adds the run from column `first` to `sums`, which is [token][dot_rows].
template <std::size_t Tokens, class Weights>
BITMILL_INLINE void multiply_run(const Weights& w, const std::byte* const* tokens,
                                 std::size_t first, std::size_t cols, float* sums) {
  constexpr std::size_t chunk_bytes = lanes_along * sizeof(float);
  FloatChunk tile[Tokens];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4 * Tokens; ++i) tile[i / 4].vectors[i % 4] = splat(0.0F);

  const std::size_t end = (std::min)(first + dot_run, cols);
  const std::size_t last = end / lanes_along;
  for (std::size_t chunk = first / lanes_along; chunk < last;) {
    const std::size_t stop = chunk + (std::min)(Weights::chunks_per_prefetch, last - chunk);
    w.prefetch_for(chunk);
    do {
      multiply_chunk<Tokens>(w, tokens, chunk, tile);
    } while (++chunk != stop);
  }
  if (const std::size_t left = end % lanes_along; left != 0) [[unlikely]] {
    Padded copies[Tokens];
    const std::byte* padded[Tokens];
    for (std::size_t t = 0; t < Tokens; ++t)
      padded[t] = copies[t].copy(tokens[t] + last * chunk_bytes, left * sizeof(float));
    const FloatChunk weights = w.partial(last, left);
    multiply_chunk<Tokens>(FloatsInPanel{&weights}, padded, 0, tile);
  }

  BITMILL_FORGET_MEMORY();
  BITMILL_UNROLL
  for (std::size_t t = 0; t < Tokens; ++t) add_row_sums(tile[t].vectors, sums + t * dot_rows);
}

template <Format F, std::size_t Tokens>
void multiply_floats_fused(const MicroPanel& source, const std::byte* /*panel*/,
                           const std::byte* const* tokens, float* sums) {
  for (std::size_t first = 0; first < source.cols; first += dot_run) {
    BITMILL_NO_UNROLL
    for (std::size_t row = 0; row < dot_rows; row += dot_tile_rows) {
      const FloatsInPlace<F, may_prefetch_twice<F, Storage::plain, Tokens>> w{{source, row}};
      multiply_run<Tokens>(w, tokens, first, source.cols, sums + row);
    }
  }
}

template <Format F>
void decode_floats(const MicroPanel& source, std::byte* panel) {
  const std::size_t whole_chunks = source.cols / lanes_along;
  const std::size_t left = source.cols % lanes_along;
  BITMILL_NO_UNROLL
  for (std::size_t row = 0; row < dot_rows; row += dot_tile_rows) {
    const FloatsInPlace<F> w{{source, row}};
    FloatChunk* out = reinterpret_cast<FloatChunk*>(panel) + FloatsInPanel::start_of(row);
    for (std::size_t chunk = 0; chunk < whole_chunks; ++chunk) {
      BITMILL_UNROLL
      for (std::size_t v = 0; v < 4; ++v) out[chunk].vectors[v] = w.vector(chunk, v);
    }
    if (left != 0) out[whole_chunks] = w.partial(whole_chunks, left);
  }
}

template <std::size_t Tokens>
void multiply_floats(const MicroPanel& source, const std::byte* panel,
                     const std::byte* const* tokens, float* sums) {
  const auto* chunks = reinterpret_cast<const FloatChunk*>(panel);
  Prefetcher prefetcher(source);
  BITMILL_NO_UNROLL
  for (std::size_t row = 0; row < dot_rows; row += dot_tile_rows) {
    const FloatsInPanel w{chunks + FloatsInPanel::start_of(row), &prefetcher};
    multiply_run<Tokens>(w, tokens, 0, source.cols, sums + row);
  }
  prefetcher.hand_on();
}
