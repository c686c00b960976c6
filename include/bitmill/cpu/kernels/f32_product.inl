// Float weights times float activations.
//
// Both kernels sum each run of 32 products from zero with fused multiply-adds, then add the runs in
// ascending k. That gives them the same bits, rounds less than one long chain would, and lets the
// chains of successive runs overlap in the pipeline.

/// The sink that multiplies a run of weights as they are decoded.
struct RunSink {
  const std::byte* x;
  Floats sum;

  BITMILL_INLINE void weight(std::size_t k, Floats value) {
    sum = fma(value, splat(read<float>(x + k * sizeof(float))), sum);
  }
};

template <Format F>
void stream_floats(const Band& band, const std::byte* token, float* sums) {
  BandReader<F> reader(band, 0);
  typename BandReader<F>::Padding padding;
  std::array<std::byte, Layout::float_run * sizeof(float)> padded_token;
  const std::size_t cols = band.cols;

  Floats sum = splat(0.0F);
  for (std::size_t k = 0; k < cols; k += Layout::float_run) {
    RunSink run{token + k * sizeof(float), splat(0.0F)};
    if (cols - k < Layout::float_run) [[unlikely]] {
      reader.pad_last(cols - k, padding);
      padded_token = {};
      std::memcpy(padded_token.data(), run.x, (cols - k) * sizeof(float));
      run.x = padded_token.data();
    }
    Policy<F>::decode(reader.next(), run);
    sum = sum + run.sum;
  }
  store_floats(sums, sum);
}

template <std::size_t Tokens>
void multiply_floats(const std::byte* panel, const std::byte* const* tokens, std::size_t cols,
                     float* sums) {
  const auto* w = reinterpret_cast<const FloatColumn*>(panel);
  for (std::size_t first = 0; first < cols; first += Layout::float_run) {
    Floats tile[Tokens * panel_vectors];
    BITMILL_UNROLL
    for (Floats& sum : tile) sum = splat(0.0F);

    const std::size_t end = (std::min)(first + Layout::float_run, cols);
    for (std::size_t k = first; k < end; ++k) {
      BITMILL_UNROLL
      for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
        const float x = read<float>(tokens[i / panel_vectors] + k * sizeof(float));
        tile[i] = fma(w[k].vectors[i % panel_vectors], splat(x), tile[i]);
      }
    }

    BITMILL_FORGET_MEMORY();
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
      store_floats(sums + i * lanes, load_floats(sums + i * lanes) + tile[i]);
    }
  }
}
