// Float formats times float activations, as dot products along the rows.
//
// Within each run of 512 columns a row keeps eight sums, by k modulo 8. They are then added as a
// binary tree, and the runs in ascending k. Both kernels do this in multiply_run, so a row of Y has
// the same bits whichever of them computes it.

inline constexpr std::size_t dot_run = 512;

inline constexpr std::size_t rows_per_vector = lanes / lanes_along;
inline constexpr std::size_t dot_tile_rows = 4 * rows_per_vector;
inline constexpr std::size_t dot_rows = (std::max)(dot_tile_rows, std::size_t{8});

/// A step is `lanes_along` columns. This is one step of a tile's rows.
struct FloatStep {
  Floats vectors[4];
};

/// A copy of the `bytes` with which a row ends inside a step, padded with zeros.
struct Padded {
  std::byte step[lanes_along * sizeof(float)];

  BITMILL_INLINE const std::byte* copy(const std::byte* from, std::size_t bytes) {
    std::memset(step, 0, sizeof(step));
    std::memcpy(step, from, bytes);
    return step;
  }
};

/// A tile's rows where they lie.
template <Format F, bool PrefetchesTwice = false>
struct FloatsInPlace {
  static constexpr std::size_t step_bytes = lanes_along * layout_of<F>.bytes;
  static constexpr std::size_t steps_per_prefetch = 1;
  BandReader<F, dot_tile_rows, step_bytes> reader;

  BITMILL_INLINE void prefetch_for(std::size_t step) const {
    reader.prefetch_for(step);
    if constexpr (PrefetchesTwice) reader.template prefetch_for<Cache::l2>(step, early_in_row);
  }

  BITMILL_INLINE Floats vector(std::size_t step, std::size_t v) const {
    return Policy<F>::load(&reader.rows[v * rows_per_vector], step * step_bytes);
  }

  /// A step of fewer columns than the others.
  BITMILL_INLINE FloatStep partial(std::size_t step, std::size_t cols) const {
    const auto from = reader.rows;
    Padded copies[dot_tile_rows];
    const std::byte* rows[dot_tile_rows];
    for (std::size_t i = 0; i < dot_tile_rows; ++i)
      rows[i] = copies[i].copy(from[i] + step * step_bytes, cols * layout_of<F>.bytes);
    FloatStep out;
    for (std::size_t v = 0; v < 4; ++v)
      out.vectors[v] = Policy<F>::load(rows + v * rows_per_vector, 0);
    return out;
  }
};

/// A tile's rows in a panel, which is [tile][step] of FloatStep.
struct FloatsInPanel {
  /// The tiles down a band share the visits to its Trickle.
  static constexpr std::size_t steps_per_prefetch =
      Trickle::cols / lanes_along * (dot_rows / dot_tile_rows);
  const FloatStep* steps;
  Trickler* trickler = nullptr;

  static constexpr std::size_t start_of(std::size_t row) {
    return row / dot_tile_rows * (dot_run / lanes_along);
  }

  BITMILL_INLINE void prefetch_for(std::size_t) const { trickler->next(); }
  BITMILL_INLINE Floats vector(std::size_t step, std::size_t v) const {
    return steps[step].vectors[v];
  }
  BITMILL_INLINE FloatStep partial(std::size_t step, std::size_t) const { return steps[step]; }
};

/// The tile, the tokens and a single vector of weights fill the registers exactly.
template <std::size_t Tokens, class Weights>
BITMILL_INLINE void multiply_step(const Weights& w, const std::byte* const* tokens,
                                  std::size_t step, FloatStep* tile) {
  Floats x[Tokens];
  BITMILL_UNROLL
  for (std::size_t t = 0; t < Tokens; ++t)
    x[t] = pinned(repeat_along(tokens[t] + step * lanes_along * sizeof(float)));
  BITMILL_UNROLL
  for (std::size_t v = 0; v < 4; ++v) {
    const Floats weights = pinned(w.vector(step, v));
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t)
      tile[t].vectors[v] = pinned(fma(weights, x[t], tile[t].vectors[v]));
  }
}

/// Adds the run from column `first` to `sums`, which is [token][dot_rows].
template <std::size_t Tokens, class Weights>
BITMILL_INLINE void multiply_run(const Weights& w, const std::byte* const* tokens,
                                 std::size_t first, std::size_t cols, float* sums) {
  constexpr std::size_t step_bytes = lanes_along * sizeof(float);
  FloatStep tile[Tokens];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4 * Tokens; ++i) tile[i / 4].vectors[i % 4] = splat(0.0F);

  const std::size_t end = (std::min)(first + dot_run, cols);
  const std::size_t last = end / lanes_along;
  for (std::size_t step = first / lanes_along; step < last;) {
    const std::size_t stop = step + (std::min)(Weights::steps_per_prefetch, last - step);
    w.prefetch_for(step);
    do {
      multiply_step<Tokens>(w, tokens, step, tile);
    } while (++step != stop);
  }
  if (const std::size_t left = end % lanes_along; left != 0) [[unlikely]] {
    Padded copies[Tokens];
    const std::byte* padded[Tokens];
    for (std::size_t t = 0; t < Tokens; ++t)
      padded[t] = copies[t].copy(tokens[t] + last * step_bytes, left * sizeof(float));
    const FloatStep weights = w.partial(last, left);
    multiply_step<Tokens>(FloatsInPanel{&weights}, padded, 0, tile);
  }

  BITMILL_FORGET_MEMORY();
  BITMILL_UNROLL
  for (std::size_t t = 0; t < Tokens; ++t) add_row_sums(tile[t].vectors, sums + t * dot_rows);
}

template <Format F, std::size_t Tokens>
void multiply_floats_fused(const Band& band, const std::byte* /*panel*/,
                           const std::byte* const* tokens, float* sums) {
  for (std::size_t first = 0; first < band.cols; first += dot_run) {
    BITMILL_NO_UNROLL
    for (std::size_t row = 0; row < dot_rows; row += dot_tile_rows) {
      const FloatsInPlace<F, prefetches_twice<F, Storage::plain, Tokens>> w{{band, row}};
      multiply_run<Tokens>(w, tokens, first, band.cols, sums + row);
    }
  }
}

template <Format F>
void unpack_floats(const Band& band, std::byte* panel) {
  const std::size_t whole_steps = band.cols / lanes_along;
  const std::size_t left = band.cols % lanes_along;
  BITMILL_NO_UNROLL
  for (std::size_t row = 0; row < dot_rows; row += dot_tile_rows) {
    const FloatsInPlace<F> w{{band, row}};
    FloatStep* out = reinterpret_cast<FloatStep*>(panel) + FloatsInPanel::start_of(row);
    for (std::size_t step = 0; step < whole_steps; ++step) {
      BITMILL_UNROLL
      for (std::size_t v = 0; v < 4; ++v) out[step].vectors[v] = w.vector(step, v);
    }
    if (left != 0) out[whole_steps] = w.partial(whole_steps, left);
  }
}

template <std::size_t Tokens>
void multiply_floats(const Band& band, const std::byte* panel, const std::byte* const* tokens,
                     float* sums) {
  const auto* steps = reinterpret_cast<const FloatStep*>(panel);
  Trickler trickler(band);
  BITMILL_NO_UNROLL
  for (std::size_t row = 0; row < dot_rows; row += dot_tile_rows) {
    const FloatsInPanel w{steps + FloatsInPanel::start_of(row), &trickler};
    multiply_run<Tokens>(w, tokens, 0, band.cols, sums + row);
  }
  trickler.hand_on();
}
