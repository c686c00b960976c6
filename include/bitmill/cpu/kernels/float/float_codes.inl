// Codes that stand for floats, which X meets unrounded. The instruction set defines
//
//   pick_float(table, words)    the entry of 16 floats that the lowest four bits name

/// The four codes of each lane, over e4m3_per_half. This is a template so that an instruction set's
/// own version is preferred.
template <class = void>
BITMILL_INLINE void widen_e4m3(Words codes, Floats* four) {
  BITMILL_UNROLL
  for (int odd = 0; odd < 2; ++odd) {
    const Words bytes = codes >> 8 * odd, magnitude = (bytes << 7) & splat(0x3F803F80U);
    const Words halves = magnitude | ((bytes << 8) & splat(0x80008000U)) |
                         ((magnitude + splat(0x00800080U)) & splat(0x40004000U));
    four[odd] = low_half(halves);
    four[2 + odd] = high_half(halves);
  }
}

/// The weights of a quad.
template <Codes Kind>
BITMILL_INLINE void weigh_quad(Words codes, Floats scale, Floats* four) {
  if constexpr (Kind == Codes::e4m3) widen_e4m3(codes, four);
  BITMILL_UNROLL
  for (int i = 0; i < 4; ++i) {
    if constexpr (Kind == Codes::e4m3) four[i] = four[i] * (scale * splat(e4m3_per_half));
    if constexpr (Kind == Codes::nf4) four[i] = pick_float(nf4_levels, codes >> 8 * i) * scale;
  }
}

/// The sink that writes a block's columns of a panel.
template <Codes Kind>
struct ColumnSink {
  Column* columns;
  std::size_t vector;
  Floats factor{};

  BITMILL_INLINE void scale(Floats value) { factor = value; }
  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) const {
    BITMILL_UNROLL
    for (std::size_t quad = 0; quad < 4; ++quad) {
      Floats four[4];
      weigh_quad<Kind>(strip.word[quad], factor, four);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) columns[k + 4 * quad + i].vectors[vector] = four[i];
    }
  }
};

template <Format F, Storage S>
void decode_float_codes(const MicroPanel& source, std::byte* panel) {
  constexpr Layout layout = layout_of<F>;
  BITMILL_NO_UNROLL
  for (std::size_t vector = 0; vector < panel_vectors; ++vector) {
    const BlockReader<F, S> reader(source, vector * lanes);
    for (std::size_t block = 0; block < source.cols / layout.weights; ++block) {
      reader.prefetch_for(block);
      ColumnSink<layout.codes> sink{reinterpret_cast<Column*>(panel) + block * layout.weights,
                                    vector};
      reader.decode(block, sink);
    }
  }
}

/// The sink that sums a block's products as multiply_columns does, and a body for multiply_fused.
template <Format F, Storage S, std::size_t Tokens>
struct FloatCodeSums {
  StripPrefetcher<F, S>& prefetcher;
  const float* x[Tokens];
  Floats factor;
  Floats sums[Tokens];

  BITMILL_INLINE void scale(Floats value) { factor = value; }
  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) {
    if constexpr (prefetches_by_strip<F, S>) prefetcher.next();
    BITMILL_UNROLL
    for (std::size_t quad = 0; quad < 4; ++quad) {
      Floats four[4];
      weigh_quad<layout_of<F>.codes>(strip.word[quad], factor, four);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4 * Tokens; ++i) {
        const std::size_t t = i % Tokens, col = k + 4 * quad + i / Tokens;
        sums[t] = pinned(fma(four[i / Tokens], splat(read<float>(x[t] + col)), sums[t]));
      }
    }
  }

  static BITMILL_INLINE void multiply(const MicroPanel& source, std::size_t first_row, Range blocks,
                                      StripPrefetcher<F, S>& prefetcher,
                                      const std::byte* const* tokens, float* to) {
    const BlockReader<F, S> reader(source, first_row);
    for (std::size_t block = blocks.begin; block < blocks.end; ++block) {
      if constexpr (S == Storage::plain) reader.prefetch_for(block);
      FloatCodeSums sink{prefetcher, {}, {}, {}};
      BITMILL_UNROLL
      for (std::size_t t = 0; t < Tokens; ++t)
        sink.x[t] = reinterpret_cast<const float*>(tokens[t]) + block * layout_of<F>.weights;
      reader.decode(block, sink);
      BITMILL_UNROLL
      for (std::size_t t = 0; t < Tokens; ++t) {
        float* const own = to + t * fused_rows(S);
        store_floats(own, load_floats(own) + sink.sums[t]);
      }
    }
  }
};

template <Format F, Storage S, std::size_t... T, std::size_t... Fused>
constexpr BlockKernel make_float_code_kernel(std::index_sequence<T...>,
                                             std::index_sequence<Fused...>) {
  BlockKernel kernel{
      .storage = S,
      .fused = {fused_rows(S),
                {Fused...},
                {multiply_fused<F, S, Fused, FloatCodeSums<F, S, Fused>>...}},
      .from_panel = {panel_rows, {T...}, {multiply_columns<T, layout_of<F>.weights>...}},
      .decode = decode_float_codes<F, S>,
      .kc = column_panel_cols,
      .panel_bytes = column_panel_cols * sizeof(Column),
      .schedules_prefetches = false};
  kernel.fused.pads = true;
  return kernel;
}

template <Storage S>
using FloatCodeTiles =
    std::conditional_t<FusedTiles::Dear::size() == 0, std::index_sequence<>,
                       std::conditional_t<S == Storage::plain, std::index_sequence<1, 2>,
                                          std::index_sequence<1, 2, 4, 8>>>;
