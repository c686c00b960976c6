// Codes times 8-bit activations. Every kernel does its arithmetic in BlockSum, which is why a row
// of Y has the same bits whichever of them computes it.

/// The exact integer product of one block of `lanes` rows with one token.
template <CodeShape S>
class BlockSum {
 public:
  using Token = ActivationBlock<S>;

  BITMILL_INLINE void start(const Token& x) {
    total_ = splat(0U);
    start_run(x, 0);
  }

  BITMILL_INLINE void add(const Token& x, std::size_t step, Words codes, Words group_scale) {
    if (S.runs() != 1 && step % S.run == 0) start_run(x, step / S.run);
    sums_ = Dot::add<S.signed_codes>(sums_, codes, x.words, step);
    if (S.runs() != 1 && step % S.run == S.run - 1) add_run(sums_, group_scale);
  }

  /// For a kernel that sums a whole run itself.
  BITMILL_INLINE void add_run(Words sums, Words group_scale) {
    if constexpr (S.runs() == 1) {
      sums_ = sums;
    } else if constexpr (S.float_groups) {
      static_assert(S.run * step_weights == S.group);
      total_ =
          as_words(fma(to_floats(Dot::total(sums)), as_floats(group_scale), as_floats(total_)));
    } else {
      total_ = Dot::add_scaled(total_, sums, group_scale);
    }
  }

  /// Adds the block to the running sum of the row.
  BITMILL_INLINE Floats finish(const Token& x, const BlockFactors<S>& w, Floats sum) const {
    const Words total = S.runs() == 1 ? Dot::total(sums_) : total_;
    Floats block = (S.float_groups ? as_floats(total) : to_floats(total)) * w.factors[0];
    if constexpr (S.offset) block = fma(offset_sum(x, w), w.factors[1], block);
    return fma(block, splat(x.scale), sum);
  }

 private:
  BITMILL_INLINE void start_run(const Token& x, std::size_t run) {
    sums_ = splat(S.has_zero ? x.words[Token::start_at(run)] : 0U);
  }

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

  Words sums_;
  Words total_;
};

/// The sink that multiplies codes as they are decoded, for blocks that are rounded in `Parts`.
template <CodeShape S, std::size_t Parts>
struct MultiplyingSink : BlockFactors<S> {
  const ActivationBlock<S>* x;
  Floats row_sum;
  BlockSum<S> block;

  BITMILL_INLINE MultiplyingSink(const ActivationBlock<S>* token, Floats sum)
      : x(token), row_sum(sum) {
    block.start(*x);
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip, Words group_scale) {
    if (Parts != 1 && k != 0 && k % S.weights == 0) {
      row_sum = finish();
      block.start(*++x);
    }
    const std::size_t first = (Parts != 1 ? k % S.weights : k) / 16 * 4;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) block.add(*x, first + i, strip.word[i], group_scale);
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) {
    codes(k, strip, splat(0x00010001U));
  }

  BITMILL_INLINE Floats finish() const { return block.finish(*x, *this, row_sum); }
};

/// In place a band is one vector of rows. Packed, it is several bundles that take turns, since
/// memory delivers several streams faster than one.
template <Format F, Storage S>
void multiply_codes_fused(const Band& band, const std::byte* /*panel*/,
                          const std::byte* const* tokens, float* sums) {
  constexpr CodeShape shape = shape_of(layout_of<F>, Dot::kind);
  constexpr std::size_t parts = layout_of<F>.weights / shape.weights;
  const auto* x = reinterpret_cast<const ActivationBlock<shape>*>(tokens[0]);
  const std::size_t blocks = band.cols / layout_of<F>.weights;
  const std::size_t turn = S == Storage::plain ? blocks : stream_turn / layout_of<F>.weights;
  const std::size_t rows = S == Storage::plain ? lanes : band.rows * bundle_rows;

  for (std::size_t first = 0; first < blocks; first += turn) {
    const std::size_t end = (std::min)(first + turn, blocks);
    for (std::size_t row = 0; row < rows; row += lanes) {
      const BlockReader<F, S> reader(band, row);
      Floats sum = load_floats(sums + row);
      for (std::size_t block = first; block < end; ++block) {
        MultiplyingSink<shape, parts> sink(x + block * parts, sum);
        reader.decode(block, sink);
        sum = sink.finish();
      }
      store_floats(sums + row, sum);
    }
  }
}

/// The sums of one block of a panel with `Tokens` tokens, as [token][vector].
template <CodeShape S, std::size_t Tokens>
struct BlockTile {
  const ActivationBlock<S>* x[Tokens];
  BlockSum<S> sums[Tokens * panel_vectors];

  BITMILL_INLINE BlockTile(const std::byte* const* tokens, std::size_t block) {
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; ++t)
      x[t] = reinterpret_cast<const ActivationBlock<S>*>(tokens[t]) + block;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) sums[i].start(*x[i / panel_vectors]);
  }

  BITMILL_INLINE void finish(const CodeBlock<S>* w, float* row_sums) const {
    BITMILL_FORGET_MEMORY();
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
      float* sum = row_sums + i * lanes;
      store_floats(sum,
                   sums[i].finish(*x[i / panel_vectors], w[i % panel_vectors], load_floats(sum)));
    }
  }
};

template <CodeShape S, std::size_t Tokens>
void multiply_codes(const Band& band, const std::byte* panel, const std::byte* const* tokens,
                    float* sums) {
  // A short run is finished for one token before the next begins, which keeps its 16-bit sums out
  // of the registers that the totals need.
  constexpr std::size_t stride = S.run <= 2 ? S.run : 1;
  constexpr std::size_t unrolled = S.run <= 4 ? 4 : 8;
  constexpr std::size_t parts = S.steps() / unrolled;

  const auto x = read<std::array<const std::byte*, Tokens>>(tokens);
  const auto* w = reinterpret_cast<const CodeBlock<S>*>(panel);
  const std::size_t blocks = band.cols / S.weights;
  for (std::size_t block = 0; block < blocks; ++block, w += panel_vectors) {
    BlockTile<S, Tokens> tile(x.data(), block);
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
            tile.sums[i].add(*tile.x[i / panel_vectors], step, codes.words[step],
                             codes.group_scale_at(step));
          }
        }
      }
    }
    tile.finish(w, sums);
  }
}
