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
  return ternarize(x, cols, threshold,
                   [token](std::size_t word, TritWord trits) { token[word] = Word::from(trits); });
}

inline float round_token(const std::byte* x, std::size_t cols, std::byte* to) {
  auto* const token = reinterpret_cast<ByteWord*>(to);
  const ByteRounding rounding(largest_magnitude(x, cols));
  if (rounding.all_zero) {
    std::fill_n(token, words_for(cols), ByteWord{});
    return rounding.scale;
  }
  std::array<float, word_trits> last;
  for (std::size_t word = 0; word < words_for(cols); ++word) {
    const std::byte* from = x + word * sizeof(last);
    if (word == cols / word_trits) {
      last = float_word(x, cols, word);
      from = reinterpret_cast<const std::byte*>(last.data());
    }
    round_to_bytes<word_trits>(from, rounding.inverse, token[word].codes);
    token[word].sum = sum_codes<8>(token[word].codes);
  }
  return rounding.scale;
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
  } else if (x.activations == Activations::int8) {
    scale = round_token(x.floats, cols, to);
  } else {
    scale = threshold_token<Word>(x.floats, cols, x.threshold, to);
  }
  write(end, scale);
}

inline constexpr TokenLayout trit_floats_layout{TokenForm::scaled_floats, word_trits,
                                                word_trits * sizeof(float), inspect_token};

template <class Word>
inline constexpr TokenLayout trit_words_layout{TokenForm::scaled_words, word_trits, sizeof(Word),
                                               prepare_words<Word>};
