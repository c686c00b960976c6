// Codes times 8-bit activations. Both kernels do all their arithmetic in BlockSum, which is why a
// row of Y has the same bits whichever of them computes it.

/// The exact integer product of one block of `lanes` rows with one token.
template <CodeShape S>
class BlockSum {
 public:
  using Token = ActivationBlock<S>;

  BITMILL_INLINE void start(const Token& x) {
    total_ = splat(0U);
    pairs_ = splat(one_run && S.has_zero ? x.words[Token::start_at(0)] : 0U);
  }

  BITMILL_INLINE void add(const Token& x, std::size_t step, Words codes, Words group_scale) {
    const Words activations = splat(x.words[Token::codes_at(step)]);
    const Words products =
        S.signed_codes ? signed_dot_pairs(codes, activations) : dot_pairs(codes, activations);
    if (one_run || step % S.run != 0) {
      pairs_ = add_pairs(pairs_, products);
    } else if constexpr (S.has_zero) {
      pairs_ = add_pairs(splat(x.words[Token::start_at(step / S.run)]), products);
    } else {
      pairs_ = products;
    }
    if (one_run || step % S.run != S.run - 1) return;
    if constexpr (S.float_groups) {
      static_assert(S.run * step_weights == S.group);
      total_ = as_words(fma(to_floats(widen_pairs(pairs_, splat(0x00010001U))),
                            as_floats(group_scale), as_floats(total_)));
    } else {
      total_ = pinned(total_ + widen_pairs(pairs_, group_scale));
    }
  }

  /// Adds the block to the running sum of the row.
  BITMILL_INLINE Floats finish(const Token& x, const BlockFactors<S>& w, Floats sum) const {
    const Words total = one_run ? widen_pairs(pairs_, splat(0x00010001U)) : total_;
    Floats block = (S.float_groups ? as_floats(total) : to_floats(total)) * w.factors[0];
    if constexpr (S.offset) block = fma(offset_sum(x, w), w.factors[1], block);
    return fma(block, splat(x.scale), sum);
  }

 private:
  static constexpr bool one_run = S.runs() == 1;

  /// The activations' codes, each times its group's minimum.
  static BITMILL_INLINE Floats offset_sum(const Token& x, const BlockFactors<S>& w) {
    if constexpr (S.group == 0) return as_floats(splat(x.words[Token::sums_at(0)]));
    Words sum = splat(0U);
    BITMILL_UNROLL
    for (std::size_t pair = 0; pair < Token::sum_count; ++pair) {
      const Words minimums =
          (w.minimum_bytes[pair / 2] >> (pair % 2 == 0 ? 0 : 8)) & splat(0x00FF00FFU);
      sum = sum + widen_pairs(splat(x.words[Token::sums_at(pair)]), minimums);
    }
    return to_floats(sum);
  }

  Words pairs_;
  Words total_;
};

/// The sink that multiplies codes as they are decoded.
template <CodeShape S>
struct MultiplyingSink : BlockFactors<S> {
  const ActivationBlock<S>& x;
  BlockSum<S> sum;

  BITMILL_INLINE explicit MultiplyingSink(const ActivationBlock<S>& token) : x(token) {
    sum.start(x);
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip, Words group_scale) {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) sum.add(x, k / 16 * 4 + i, strip.word[i], group_scale);
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) {
    codes(k, strip, splat(0x00010001U));
  }
};

template <Format F>
void multiply_codes_fused(const Band& band, const std::byte* /*panel*/,
                          const std::byte* const* tokens, float* sums) {
  constexpr CodeShape shape = shape_of(layout_of<F>);
  const auto* x = reinterpret_cast<const ActivationBlock<shape>*>(tokens[0]);
  const std::size_t blocks = band.cols / shape.weights;
  const BlockReader<F> reader(band, 0);
  Floats sum = load_floats(sums);
  for (std::size_t block = 0; block < blocks; ++block, ++x) {
    MultiplyingSink<shape> sink(*x);
    Policy<F>::decode(reader.fetch(block), sink);
    sum = sink.sum.finish(*x, sink, sum);
  }
  store_floats(sums, sum);
}

template <CodeShape S, std::size_t Tokens>
void multiply_codes(const Band& band, const std::byte* panel, const std::byte* const* tokens,
                    float* sums) {
  // A short run is finished for one token before the next begins, which keeps its 16-bit sums out
  // of the registers that the totals need.
  constexpr std::size_t stride = S.run <= 2 ? S.run : 1;
  constexpr std::size_t unrolled = S.run <= 4 ? 4 : 8;
  constexpr std::size_t parts = S.steps() / unrolled;

  const ActivationBlock<S>* x[Tokens];
  BITMILL_UNROLL
  for (std::size_t t = 0; t < Tokens; ++t)
    x[t] = reinterpret_cast<const ActivationBlock<S>*>(tokens[t]);
  const auto* w = reinterpret_cast<const CodeBlock<S>*>(panel);

  const std::size_t blocks = band.cols / S.weights;
  for (std::size_t block = 0; block < blocks; ++block, w += panel_vectors) {
    BlockSum<S> tile[Tokens * panel_vectors];
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Tokens * panel_vectors; ++i)
      tile[i].start(x[i / panel_vectors][block]);

    BITMILL_NO_UNROLL
    for (std::size_t part = 0; part < parts; ++part) {
      BITMILL_UNROLL
      for (std::size_t first = 0; first < unrolled; first += stride) {
        BITMILL_UNROLL
        for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
          const CodeBlock<S>& codes = w[i % panel_vectors];
          BITMILL_UNROLL
          for (std::size_t j = 0; j < stride; ++j) {
            const std::size_t step = part * unrolled + first + j;
            tile[i].add(x[i / panel_vectors][block], step, codes.words[step],
                        codes.group_scale_at(step));
          }
        }
      }
    }

    BITMILL_FORGET_MEMORY();
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
      float* sum = sums + i * lanes;
      store_floats(
          sum, tile[i].finish(x[i / panel_vectors][block], w[i % panel_vectors], load_floats(sum)));
    }
  }
}
