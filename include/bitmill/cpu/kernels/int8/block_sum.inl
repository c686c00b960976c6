// Codes times 8-bit activations. Every kernel does its arithmetic in BlockSum, which is why a row
// of Y has the same bits whichever of them computes it.

inline constexpr bool wide_dots = lanes == bundle_rows && Dot::kind != Dots::pairs;

/// The exact integer product of one block of `lanes` rows with one token, which meets so many
/// `Vectors` of rows at a time. `Folded` codes make the whole block one run.
template <CodeShape S, std::size_t Vectors, bool Folded = false>
class BlockSum {
 public:
  using Token = ActivationBlock<S>;
  using Sums = std::conditional_t<S.dots == Dots::shorts, ShortDot<S>, Dot>;
  static constexpr bool one_run = Folded || S.runs() == 1;
  static constexpr bool scales_apart = !one_run && S.narrow != Narrow::never;

  BITMILL_INLINE void start(const Token& x) {
    total_ = splat(0U);
    start_run<Folded ? S.quads() : S.run>(x, 0);
  }

  /// Adds quad `i` of the strip that begins at weight `k`. Where the shape has `scales_apart`,
  /// end_group must follow a group's last quad.
  template <std::size_t Run = S.run>
  BITMILL_INLINE void add(const Token& x, std::size_t k, std::size_t i, Words codes,
                          Words group_scale) {
    constexpr std::size_t run_weights = Run * quad_weights;
    const std::size_t within = (k + i * quad_weights) % run_weights;
    if (!one_run && within == 0) start_run<Run>(x, k / run_weights + i / Run);
    sums_ = Sums::template add<S.signed_codes, Vectors>(sums_, codes, skip_bytes(x.words, k), i);
    if (!one_run && !scales_apart && within + quad_weights == run_weights)
      add_run(sums_, group_scale);
  }

  /// For several sums that have met the same group.
  template <std::size_t Count>
  static BITMILL_INLINE void end_group(BlockSum* all, std::size_t stride, Words group_scale,
                                       bool narrow) {
    if (narrow) [[likely]] {
      const Words low_half = group_scale >> 16;
      BITMILL_UNROLL
      for (std::size_t i = 0; i < Count * stride; i += stride)
        all[i].total_ = Dot::add_widened(all[i].total_, all[i].sums_, low_half);
    } else {
      BITMILL_UNROLL
      for (std::size_t i = 0; i < Count * stride; i += stride)
        all[i].add_run(all[i].sums_, group_scale);
    }
  }

  /// For a kernel that sums a whole run itself.
  BITMILL_INLINE void add_run(Words sums, Words group_scale) {
    if constexpr (one_run) {
      sums_ = sums;
    } else if constexpr (S.float_groups) {
      static_assert(S.run * quad_weights == S.group);
      total_ =
          as_words(fma(to_floats(Dot::total(sums)), as_floats(group_scale), as_floats(total_)));
    } else {
      total_ = Sums::add_scaled(total_, sums, group_scale);
    }
  }

  /// Adds the block to the running sum of the row.
  BITMILL_INLINE Floats finish(const Token& x, const BlockFactors<S>& w, Floats sum) const {
    const Words total = one_run ? Sums::total(sums_) : total_;
    Floats block = (S.float_groups ? as_floats(total) : to_floats(total)) * w.factors[0];
    if constexpr (S.offset) block = fma(offset_sum(x, w), w.factors[1], block);
    return fma(block, splat(x.scale), sum);
  }

 private:
  template <std::size_t Run>
  BITMILL_INLINE void start_run(const Token& x, std::size_t run) {
    sums_ = splat(S.has_zero ? x.words[Token::template start_at<Run>(run)] : 0U);
  }

  /// The activations' codes, each times its group's minimum.
  static BITMILL_INLINE Floats offset_sum(const Token& x, const BlockFactors<S>& w) {
    if constexpr (S.group == 0) return as_floats(splat(x.words[Token::sums_at(0)]));
    Words sum = splat(0U);
    BITMILL_UNROLL
    for (std::size_t pair = 0; pair < Token::sum_count; ++pair)
      sum = Dot::add_widened(sum, splat(x.words[Token::sums_at(pair)]), w.minimum_pairs[pair]);
    return to_floats(sum);
  }

  Words sums_;
  Words total_;
};

/// Whether none of these blocks of X can overflow a long run or a narrow sum.
template <CodeShape S, std::size_t Tokens>
BITMILL_INLINE bool are_safe(const ActivationBlock<S>* const (&x)[Tokens]) {
  std::uint32_t at_risk = 0;
  if constexpr (S.watches_overflow()) {
    BITMILL_UNROLL
    for (const ActivationBlock<S>* block : x)
      at_risk |= block->words[ActivationBlock<S>::may_overflow_at()];
  }
  return at_risk == 0;
}

/// Folding pays only where no panel is made for just a few tokens.
template <Format F>
inline constexpr CodeShape shape_for = [] {
  const CodeShape shape = shape_of(layout_of<F>, Dot::kind);
  if constexpr (wide_dots && requires { Policy<F>::group_scales; })
    return folded_if_it_fits(shape, layout_of<F>, Policy<F>::group_scales);
  return shape;
}();
