// Passes over a whole token, for weights with one scale a row.

/// How activations become bytes, given the bits of their largest magnitude. With a NaN or an
/// infinity among them the scale is a NaN, which then marks their row of Y whatever the codes are.
struct ByteRounding {
  bool all_zero;
  float scale;
  float inverse = 0;

  BITMILL_INLINE explicit ByteRounding(std::uint32_t largest)
      : all_zero(largest < magnitude_bits(tiny) || largest >= float_infinity),
        scale(std::bit_cast<float>(largest < float_infinity ? 0U : largest | 0x40'0000U)) {
    if (all_zero) return;
    scale = std::bit_cast<float>(largest) / max_activation;
    inverse = max_activation / std::bit_cast<float>(largest);
  }
};

template <std::size_t Count>
BITMILL_INLINE void round_to_bytes(const std::byte* x, float inverse, std::uint32_t* codes) {
  BITMILL_UNROLL
  for (std::size_t k = 0; k < Count; k += lanes)
    store_rounded(codes + k / step_weights, load_floats(x + k * sizeof(float)) * splat(inverse));
}

/// The bits of the largest magnitude; a NaN is larger than any number.
inline std::uint32_t largest_magnitude(const std::byte* x, std::size_t cols) {
  Words most = splat(0U);
  std::size_t k = 0;
  for (; k + lanes <= cols; k += lanes)
    most = max_int(most, as_words(load_floats(x + k * sizeof(float))) & splat(~float_sign));
  std::uint32_t largest = max_lane(most);
  for (; k < cols; ++k)
    largest = (std::max)(largest, magnitude_bits(read<float>(x + k * sizeof(float))));
  return largest;
}

/// Skipped zeros would hide a NaN or an infinity, so the token's scale carries it.
inline float inspect_token(const std::byte* x, std::size_t cols) {
  const std::uint32_t largest = largest_magnitude(x, cols);
  return largest < float_infinity ? 1.0F : ByteRounding(largest).scale;
}

inline float round_token(const std::byte* x, std::size_t cols, ByteWord* token) {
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
