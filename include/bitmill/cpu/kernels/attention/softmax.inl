// A softmax that is summed a block of keys at a time. Every product that meets a sum does so in an
// explicit fma, so no compiler has a choice that could change a bit.

/// exp(x) as power * (1 + fraction * slope), for x up to 0. It is exactly 1 at 0, and 0 from -88.
struct Exponential {
  Floats power;
  Floats fraction;
  Floats slope;

  BITMILL_INLINE explicit Exponential(Floats x) {
    constexpr float log2_e = 1.442695041F;
    constexpr float shifter = 0x1.8p23F + 127;  // adding it leaves an exponent in the lowest bits
    x = larger(splat(-88.0F), x);
    const Floats shifted = fma(x, splat(log2_e), splat(shifter));
    power = as_floats(as_words(shifted) << 23);
    fraction = fma(x, splat(log2_e), splat(shifter) - shifted);
    slope = splat(0.000154035122F);  // fitted for the least relative error
    BITMILL_UNROLL
    for (const float term :
         {0.00133908493F, 0.00961823761F, 0.0555035733F, 0.240226492F, 0.693147182F})
      slope = fma(slope, fraction, splat(term));
  }

  BITMILL_INLINE Floats mantissa() const { return fma(fraction, slope, splat(1.0F)); }
  BITMILL_INLINE Floats value() const { return mantissa() * power; }
  BITMILL_INLINE Floats less_one() const {
    return fma(fraction * slope, power, power - splat(1.0F));
  }
};

/// With e = exp(-2|u|) - 1, the magnitude of tanh(u) is -e / (e + 2).
template <class = void>
BITMILL_NOINLINE void cap_scores(float* scores, std::size_t count, float cap) {
  const Words sign = splat(float_sign);
  for (std::size_t i = 0; i < count; i += lanes) {
    const Words score = as_words(load_floats(scores + i));
    const Floats e = Exponential(as_floats(score | sign) / splat(cap / 2)).less_one();
    const Floats capped = e / (e + splat(2.0F)) * splat(cap);
    store_floats(scores + i, as_floats(choose(sign, score, as_words(capped))));
  }
}

/// A hidden key's score becomes minus infinity, even if it was a NaN.
BITMILL_INLINE Floats masked(Floats scores, Floats mask) {
  const Words difference = as_words(mask) ^ splat(float_sign | float_infinity);
  const Words hidden = shift_right_signed((difference - splat(1U)) & (difference ^ splat(~0U)), 31);
  return as_floats(choose(hidden, as_words(mask), as_words(scores + mask)));
}

/// Adds a query's mask to its scores, and returns the largest of them and `before`.
BITMILL_INLINE float mask_scores(float* scores, const float* mask, float before) {
  if (mask != nullptr) [[unlikely]] {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < key_block; i += lanes)
      store_floats(scores + i, masked(load_floats(scores + i), load_floats(mask + i)));
  }
  Floats most = splat(before);
  BITMILL_UNROLL
  for (std::size_t i = 0; i < key_block; i += lanes) most = larger(most, load_floats(scores + i));
  return largest_lane(most);
}

/// Turns a query's scores into P, and adds that to `keep` times its totals.
BITMILL_INLINE void weigh_keys(float* scores, float largest, float keep, float* totals) {
  constexpr std::size_t vectors = SoftmaxLayout::line / lanes;
  Floats sums[vectors];
  BITMILL_UNROLL
  for (std::size_t v = 0; v < vectors; ++v) sums[v] = load_floats(totals + v * lanes) * splat(keep);
  BITMILL_UNROLL
  for (std::size_t v = 0; v < key_block / lanes; ++v) {
    const Exponential p(load_floats(scores + v * lanes) - splat(largest));
    store_floats(scores + v * lanes, p.value());
    sums[v % vectors] = fma(p.mantissa(), p.power, sums[v % vectors]);
  }
  BITMILL_UNROLL
  for (std::size_t v = 0; v < vectors; ++v) store_floats(totals + v * lanes, sums[v]);
}

/// The same for a group of queries. `keep` gets what their earlier sums must be multiplied by.
/// Separate loops keep each chain of dependent operations short enough to overlap with the next.
BITMILL_INLINE void weigh_keys(float* scores, std::size_t queries, const float* const* masks,
                               float* softmaxes, SoftmaxLayout layout, float* keep) {
  float* const largest = softmaxes + layout.largest_at();
  for (std::size_t q = 0; q < queries; ++q) {
    const float before = largest[q * layout.size()];
    largest[q * layout.size()] = mask_scores(scores + q * key_block, masks[q], before);
    keep[q] = before - largest[q * layout.size()];
  }
  for (std::size_t q = 0; q < queries; q += lanes)
    store_floats(keep + q, Exponential(load_floats(keep + q)).value());
  for (std::size_t q = 0; q < queries; ++q) {
    weigh_keys(scores + q * key_block, largest[q * layout.size()], keep[q],
               softmaxes + q * layout.size() + layout.totals_at());
  }
}

template <class = void>
void merge_softmaxes(float* earlier, const float* later, SoftmaxLayout layout) {
  const std::size_t end = layout.largest_at();
  const float largest = (std::max)(earlier[end], later[end]);
  const Floats keep = Exponential(splat(earlier[end] - largest)).value();
  const Floats take = Exponential(splat(later[end] - largest)).value();
  for (std::size_t i = 0; i < end; i += lanes)
    store_floats(earlier + i, fma(load_floats(earlier + i), keep, load_floats(later + i) * take));
  earlier[end] = largest;
}

/// A query that has seen nothing gives zeros. Adding zero leaves no trace of whether a block of
/// hidden keys was skipped, which could have changed the sign of one.
template <class = void>
void finish_softmax(float* softmax, SoftmaxLayout layout) {
  auto totals = read<std::array<float, SoftmaxLayout::line>>(softmax + layout.totals_at());
  BITMILL_UNROLL
  for (std::size_t half = SoftmaxLayout::line / 2; half != 0; half /= 2) {
    for (std::size_t i = 0; i < half; ++i) totals[i] += totals[i + half];
  }
  const Floats total = splat(totals[0] == 0 ? 1.0F : totals[0]);
  for (std::size_t i = 0; i < layout.width; i += lanes)
    store_floats(softmax + i, load_floats(softmax + i) / total + splat(0.0F));
}
