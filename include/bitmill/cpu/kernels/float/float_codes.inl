// Codes that stand for floats, which X meets unrounded. The instruction set defines
//
//   pick_float(table, words)    the entry of 16 floats that the lowest four bits name
//
// or else its own widen_nf4. It may have its own widen_e4m3 too.
//
// A run of 64 columns has one scale. Its even columns are summed from zero, and the sum is scaled
// as it is added to the row's. Then come the odd ones. So no code is multiplied by the scale, and a
// lone token has two chains of multiply-adds to overlap.

/// The four codes of each lane, over e4m3_per_half. These are templates so that an instruction
/// set's own versions are preferred.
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

template <class Bytes>
BITMILL_INLINE void widen_nf4(Bytes codes, Floats* four) {
  BITMILL_UNROLL
  for (int i = 0; i < 4; ++i) four[i] = pick_float(nf4_levels, codes >> 8 * i);
}

/// The part of a sink that turns codes into floats, which are yet to be multiplied by `factor`.
template <Codes Kind>
struct FloatCodes {
  Floats factor;

  BITMILL_INLINE void scale(Floats value) {
    factor = Kind == Codes::e4m3 ? value * splat(e4m3_per_half) : value;
  }

  static BITMILL_INLINE void widen(Words codes, Floats* four) {
    Kind == Codes::e4m3 ? widen_e4m3(codes, four) : widen_nf4(codes, four);
  }
};

/// One run of a panel.
struct ScaledColumns {
  Column factor;
  Column columns[column_run];
};

/// The sink that writes a block's columns of a panel.
template <Codes Kind>
struct ColumnSink : FloatCodes<Kind> {
  Column* columns;
  std::size_t vector;

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) const {
    BITMILL_UNROLL
    for (std::size_t quad = 0; quad < 4; ++quad) {
      Floats four[4];
      this->widen(strip.word[quad], four);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) columns[k + 4 * quad + i].vectors[vector] = four[i];
    }
  }
};

template <Format F, Storage S>
void decode_float_codes(const MicroPanel& source, std::byte* panel) {
  constexpr Layout layout = layout_of<F>;
  static_assert(layout.weights == column_run || F == Format::F8_E4M3, "a run has one scale");
  BITMILL_NO_UNROLL
  for (std::size_t vector = 0; vector < panel_vectors; ++vector) {
    const BlockReader<F, S> reader(source, vector * lanes);
    for (std::size_t block = 0; block < source.cols / layout.weights; ++block) {
      reader.prefetch_for(block);
      const std::size_t k = block * layout.weights;
      ScaledColumns& run = reinterpret_cast<ScaledColumns*>(panel)[k / column_run];
      ColumnSink<layout.codes> sink{{}, run.columns + k % column_run, vector};
      reader.decode(block, sink);
      run.factor.vectors[vector] = sink.factor;
    }
  }
}

template <std::size_t Tokens>
void multiply_scaled_columns(const MicroPanel& source, const std::byte* panel,
                             const std::byte* const* tokens, float* sums) {
  const std::size_t cols = source.cols;
  const auto* run = reinterpret_cast<const ScaledColumns*>(panel);
  for (std::size_t first = 0; first < cols; first += column_run, ++run) {
    BITMILL_NO_UNROLL
    for (std::size_t odd = 0; odd < 2; ++odd) {
      Floats tile[Tokens * panel_vectors];
      sum_columns<Tokens, 2>(run->columns + odd, tokens,
                             {first + odd, (std::min)(first + column_run, cols)}, tile);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
        float* const own = sums + i * lanes;
        store_floats(own, fma(tile[i], run->factor.vectors[i % panel_vectors], load_floats(own)));
      }
    }
  }
}

/// The sink that sums a run's products in registers, and a body for multiply_fused.
template <Format F, Storage S, std::size_t Tokens>
struct FloatCodeSums : FloatCodes<layout_of<F>.codes> {
  StripPrefetcher<F, S>& prefetcher;
  const float* x[Tokens];
  Floats sums[Tokens][2];  ///< Of the even columns and of the odd ones.

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) {
    if constexpr (prefetches_by_strip<F, S>) prefetcher.next();
    BITMILL_UNROLL
    for (std::size_t quad = 0; quad < 4; ++quad) {
      Floats four[4];
      this->widen(strip.word[quad], four);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4 * Tokens; ++i) {
        const std::size_t t = i % Tokens, col = i / Tokens;
        Floats& sum = sums[t][col % 2];
        sum = pinned(fma(four[col], splat(read<float>(x[t] + k + 4 * quad + col)), sum));
      }
    }
  }

  static BITMILL_INLINE void multiply(const MicroPanel& source, std::size_t first_row, Range blocks,
                                      StripPrefetcher<F, S>& prefetcher,
                                      const std::byte* const* tokens, float* to) {
    constexpr std::size_t length = layout_of<F>.weights;
    const BlockReader<F, S> reader(source, first_row);
    for (std::size_t block = blocks.begin; block < blocks.end;) {
      FloatCodeSums sink{{}, prefetcher, {}, {}};
      do {
        if constexpr (S == Storage::plain) reader.prefetch_for(block);
        BITMILL_UNROLL
        for (std::size_t t = 0; t < Tokens; ++t)
          sink.x[t] = reinterpret_cast<const float*>(tokens[t]) + block * length;
        reader.decode(block, sink);
      } while (++block * length % column_run != 0 && block < blocks.end);
      BITMILL_UNROLL
      for (std::size_t t = 0; t < Tokens; ++t) {
        float* const own = to + t * fused_rows(S);
        const Floats even = fma(sink.sums[t][0], sink.factor, load_floats(own));
        store_floats(own, fma(sink.sums[t][1], sink.factor, even));
      }
    }
  }
};

template <Format F, Storage S, std::size_t... T, std::size_t... Fused>
constexpr BlockKernel make_float_code_kernel(std::index_sequence<T...>,
                                             std::index_sequence<Fused...>) {
  BlockKernel kernel{.storage = S,
                     .fused = {fused_rows(S),
                               {Fused...},
                               {multiply_fused<F, S, Fused, FloatCodeSums<F, S, Fused>>...}},
                     .from_panel = {panel_rows, {T...}, {multiply_scaled_columns<T>...}},
                     .decode = decode_float_codes<F, S>,
                     .kc = column_panel_cols,
                     .panel_bytes = column_panel_cols / column_run * sizeof(ScaledColumns),
                     .schedules_prefetches = false};
  kernel.fused.pads = true;
  return kernel;
}

/// With 16 registers, the sums of more than two tokens would spill.
template <Storage S>
using FloatCodeTiles = std::conditional_t<
    FusedTiles::Dear::size() == 0, std::index_sequence<>,
    std::conditional_t<S != Storage::plain && lanes == bundle_rows, std::index_sequence<1, 2, 4, 8>,
                       std::index_sequence<1, 2>>>;
