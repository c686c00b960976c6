// The forms of X that the ternary kernels read. Each has one scale for the whole token.

/// Skipped zeros would hide a NaN or an infinity, so the token's scale carries it.
inline void inspect_token(const TokenSource& x, std::size_t cols, std::byte* scale) {
  const std::uint32_t largest = largest_magnitude(x.floats, cols);
  write(scale, largest < float_infinity ? 1.0F : ByteRounding(largest).scale);
}

/// The plain rule, compiled for this instruction set.
template <class Word>
BITMILL_FLATTEN float threshold_token(const std::byte* x, std::size_t cols, float threshold,
                                      std::byte* to) {
  auto* const token = reinterpret_cast<Word*>(to);
  constexpr std::size_t word_bytes = word_trits * sizeof(float), words_ahead = 16;
  return ternarize(x, cols, threshold, [x, token](std::size_t word, TritWord trits) {
    prefetch<word_bytes>(reinterpret_cast<std::uintptr_t>(x) + (word + words_ahead) * word_bytes);
    token[word] = Word::from(trits);
  });
}

/// A token as find_outliers sees it: one block, whose codes are ByteWords.
class RoundedToken {
 public:
  BITMILL_INLINE RoundedToken(const std::byte* x, std::size_t cols, std::byte* to)
      : x_(x),
        cols_(cols),
        words_(reinterpret_cast<ByteWord*>(to)),
        last_(float_word(x, cols, cols / word_trits)) {}

  float round() const { return round_by(largest_magnitude(x_, cols_), float_infinity); }

  std::uint64_t code_sum() const {
    std::uint64_t sum = 0;
    for (std::size_t word = 0; word < words_for(cols_); ++word)
      sum += sum_code_magnitudes<word_trits>(words_[word].codes);
    return sum;
  }

  std::size_t count_above(std::uint32_t limit) const {
    std::size_t count = 0;
    for (std::size_t word = 0; word < words_for(cols_); ++word)
      count += count_magnitudes_above<word_trits>(floats_of(word), limit);
    return count;
  }

  float round_within(std::uint32_t limit) const {
    std::uint32_t largest = 0;
    for (std::size_t word = 0; word < words_for(cols_); ++word) {
      const auto kept = kept_within<word_trits>(floats_of(word), limit);
      largest = (std::max)(
          largest, largest_magnitude(reinterpret_cast<const std::byte*>(kept.data()), word_trits));
    }
    return round_by(largest, limit);
  }

  /// After round(), with its scale. Returns the new one.
  float set_outliers_apart(float scale, TokenOutliers& list) const {
    list.count = 0;
    const std::uint32_t limit = find_outliers(*this, cols_, scale);
    for (std::size_t word = 0; limit != float_infinity && word < words_for(cols_); ++word)
      list_outliers(floats_of(word), word * word_trits, limit, list);
    return scale;
  }

 private:
  BITMILL_INLINE const std::byte* floats_of(std::size_t word) const {
    return word == cols_ / word_trits ? reinterpret_cast<const std::byte*>(last_.data())
                                      : x_ + word * sizeof(last_);
  }

  /// `largest` are the bits of the largest magnitude within the limit.
  BITMILL_INLINE float round_by(std::uint32_t largest, std::uint32_t limit) const {
    const ByteRounding rounding(largest);
    if (rounding.all_zero) std::fill_n(words_, words_for(cols_), ByteWord{});
    for (std::size_t word = 0; !rounding.all_zero && word < words_for(cols_); ++word) {
      std::array<std::uint32_t, word_trits> kept;
      const std::byte* from = floats_of(word);
      if (limit != float_infinity) {
        kept = kept_within<word_trits>(from, limit);
        from = reinterpret_cast<const std::byte*>(kept.data());
      }
      round_to_bytes<word_trits>(from, rounding.inverse, words_[word].codes);
      words_[word].sum = sum_codes<8>(words_[word].codes);
    }
    return rounding.scale;
  }

  const std::byte* x_;
  std::size_t cols_;
  ByteWord* words_;
  std::array<float, word_trits> last_;  // the floats after the last whole word, padded with zeros
};

/// An AddTritOutliers.
inline void add_trit_outliers(const TokenOutliers& outliers, const TritMatrix& w,
                              std::size_t bundle, float* values) {
  Floats sums[bundle_vectors];
  BITMILL_UNROLL
  for (std::size_t v = 0; v < bundle_vectors; ++v) sums[v] = load_floats(values + v * lanes);
  for (const auto [col, value] : outliers.all()) {
    const auto& cell =
        *reinterpret_cast<const Cell*>(w.bundle_start(bundle) + w.cell_offset(col / word_trits));
    BITMILL_UNROLL
    for (std::size_t v = 0; v < bundle_vectors; ++v) {
      const Words half = as_words(load_floats(&cell.halves[col / 16 % 2][v * lanes]));
      sums[v] = fma(CellWords{{half, half}}.trit(col % 16), splat(value), sums[v]);
    }
  }
  BITMILL_UNROLL
  for (std::size_t v = 0; v < bundle_vectors; ++v) store_floats(values + v * lanes, sums[v]);
}

/// Writes a token of words, padded like the weights, and then its scale.
template <class Word>
void prepare_words(const TokenSource& x, std::size_t cols, std::byte* to) {
  auto* const words = reinterpret_cast<Word*>(to);
  Word* const end = words + round_up(words_for(cols), cell_streams);
  std::fill(words + words_for(cols), end, Word::from({}));
  float scale = 1;
  if (x.planes != nullptr) {
    for (std::size_t word = 0; word < words_for(cols); ++word)
      words[word] = Word::from(word_of(*x.planes, x.plane_row, word));
  } else if (x.activations == Activations::ternary) {
    scale = threshold_token<Word>(x.floats, cols, x.threshold, to);
  } else if constexpr (std::is_same_v<Word, ByteWord>) {
    const RoundedToken token(x.floats, cols, to);
    scale = token.round();
    if (x.activations == Activations::int8_outliers)
      scale = token.set_outliers_apart(
          scale, *reinterpret_cast<TokenOutliers*>(skip_bytes(end, sizeof(scale))));
  }
  if constexpr (std::is_same_v<Word, ByteWord>) {
    std::int32_t sum = 0;
    for (Word* word = words; word != end; sum += word++->sum) word->sum_before = sum;
  }
  write(end, scale);
}

inline constexpr TokenLayout trit_floats_layout{TokenForm::scaled_floats, word_trits,
                                                word_trits * sizeof(float), inspect_token};

template <class Word>
inline constexpr TokenLayout trit_words_layout{TokenForm::scaled_words, word_trits, sizeof(Word),
                                               prepare_words<Word>};
