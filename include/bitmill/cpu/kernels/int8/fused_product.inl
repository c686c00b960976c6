// The 8-bit kernels that decode W in registers, for few tokens.

/// Saves the decoded weights that outliers will meet, for one vector of rows.
template <Format F, Storage S>
class Saver {
 public:
  BITMILL_INLINE Saver(const MicroPanel& source, std::size_t first_row)
      : wanted_(source.wanted), saved_(source.saved), vector_(first_row / lanes) {}

  /// From the lowest, a bit for each strip of the block.
  BITMILL_INLINE std::uint32_t wanted_of(std::size_t block) const {
    return wanted_ >> (block * strips % 32) & ((1U << strips) - 1);
  }

  /// An interleave of 8 mixes the columns of two strips.
  static BITMILL_INLINE bool is_wanted(std::uint32_t wanted, std::size_t k) {
    return (layout_of<F>.interleave > 4 ? wanted >> (k / 32 * 2) & 3 : wanted >> (k / 16) & 1) != 0;
  }

  BITMILL_INLINE void save(std::size_t block, std::size_t k, const Strip& strip,
                           Words group_scale) const {
    CodeBlock<shape>& to = part_at(block * parts + k / shape.weights);
    to.codes(k % shape.weights, strip);
    if constexpr (shape.group != 0)
      to.words[shape.quads() + k % shape.weights / shape.group] = group_scale;
  }

  BITMILL_INLINE void save(std::size_t block, const BlockFactors<shape_for<F>>& factors) const {
    constexpr std::size_t pairs = shape.minimums() / 2;
    BITMILL_UNROLL
    for (std::size_t part = 0; part < parts; ++part) {
      CodeBlock<shape>& to = part_at(block * parts + part);
      to.scale(factors.factors[0]);
      if constexpr (shape.offset) to.offset(factors.factors[1]);
      BITMILL_UNROLL
      for (std::size_t i = 0; i != pairs; ++i) to.minimum_pairs[i] = factors.minimum_pairs[i];
    }
  }

 private:
  static constexpr CodeShape shape = panel_shape<F>;
  static constexpr std::size_t parts = layout_of<F>.weights / shape.weights;
  static constexpr std::size_t strips = layout_of<F>.weights / 16;

  BITMILL_INLINE CodeBlock<shape>& part_at(std::size_t index) const {
    return reinterpret_cast<CodeBlock<shape>*>(saved_)[index * (fused_rows(S) / lanes) + vector_];
  }

  std::uint32_t wanted_;
  std::byte* saved_;
  std::size_t vector_;
};

/// The sink that multiplies one block's codes as they are decoded.
template <Format F, Storage S, std::size_t Tokens>
struct MultiplyingSink : BlockFactors<shape_for<F>> {
  static constexpr CodeShape shape = shape_for<F>;
  static constexpr std::size_t parts = layout_of<F>.weights / shape.weights;

  const BlockReader<F, S>& reader;
  const Saver<F, S>& saver;
  StripPrefetcher<F, S>& prefetcher;
  std::size_t block;
  std::uint32_t wanted;
  std::size_t strips_done = 0;
  const ActivationBlock<shape>* x[Tokens];
  Floats* row_sums;
  BlockSum<shape, 1> sums[Tokens];
  bool narrow;

  BITMILL_INLINE MultiplyingSink(const BlockReader<F, S>& from, const Saver<F, S>& aside,
                                 StripPrefetcher<F, S>& ahead, std::size_t index,
                                 const std::byte* const* tokens, Floats* to)
      : reader(from),
        saver(aside),
        prefetcher(ahead),
        block(index),
        wanted(aside.wanted_of(index)),
        row_sums(to) {
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t) {
      x[t] = reinterpret_cast<const ActivationBlock<shape>*>(tokens[t]) + block * parts;
      // Indexed by the block, each load of X would cost Intel's cores a second micro-operation.
      if constexpr (wide_dots && Tokens > 1) BITMILL_HIDE(x[t]);
      sums[t].start(*x[t]);
    }
    narrow = are_safe(x);
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip, Words group_scale) {
    if constexpr (prefetches_by_strip<F, S> && S == Storage::plain) {
      reader.prefetch_for(block, strips_done++);
    } else if constexpr (prefetches_by_strip<F, S>) {
      prefetcher.next();
    }
    if (saver.is_wanted(wanted, k)) [[unlikely]]
      saver.save(block, k, strip, group_scale);
    if (parts != 1 && k != 0 && k % shape.weights == 0) {
      finish();
      BITMILL_UNROLL
      for (std::size_t t = 0; t < Tokens; ++t) sums[t].start(*++x[t]);
    }
    if constexpr (parts != 1) k %= shape.weights;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) {
      BITMILL_UNROLL
      for (std::size_t t = 0; t < Tokens; ++t) sums[t].add(*x[t], k, i, strip.word[i], group_scale);
    }
    if constexpr (BlockSum<shape, 1>::scales_apart) {
      static_assert(parts == 1 || shape.narrow == Narrow::always);
      if ((k + 16) % shape.group == 0)
        BlockSum<shape, 1>::template end_group<Tokens>(sums, 1, group_scale, narrow);
    }
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) {
    codes(k, strip, splat(0x00010001U));
  }

  BITMILL_INLINE void finish() {
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t)
      row_sums[t] = sums[t].finish(*x[t], *this, row_sums[t]);
  }
};

/// A body for multiply_fused.
template <Format F, Storage S, std::size_t Tokens>
struct CodeSums {
  static BITMILL_INLINE void multiply(const MicroPanel& source, std::size_t first_row, Range blocks,
                                      StripPrefetcher<F, S>& prefetcher,
                                      const std::byte* const* tokens, float* sums) {
    const BlockReader<F, S> reader(source, first_row);
    const Saver<F, S> saver(source, first_row);
    Floats row_sums[Tokens];
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t) row_sums[t] = load_floats(sums + t * fused_rows(S));
    for (std::size_t block = blocks.begin; block < blocks.end; ++block) {
      if constexpr (S == Storage::plain && !prefetches_by_strip<F, S>) reader.prefetch_for(block);
      MultiplyingSink<F, S, Tokens> sink(reader, saver, prefetcher, block, tokens, row_sums);
      reader.decode(block, sink);
      sink.finish();
      if (sink.wanted != 0) [[unlikely]]
        saver.save(block, sink);
    }
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t) store_floats(sums + t * fused_rows(S), row_sums[t]);
  }
};
