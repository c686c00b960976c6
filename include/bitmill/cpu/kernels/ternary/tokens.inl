// Passes over a whole token, for weights with one scale a row.

/// Skipped zeros would hide a NaN or an infinity, so the token's scale carries it.
inline float inspect_token(const std::byte* x, std::size_t cols) {
  const std::uint32_t largest = largest_magnitude(x, cols);
  return largest < float_infinity ? 1.0F : ByteRounding(largest).scale;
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
