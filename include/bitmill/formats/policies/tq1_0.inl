///     five trits a byte[32] | five trits a byte[16] | four trits a byte[4] | half scale
///
/// Within each of the three runs, the first
/// digits of all bytes come first, then the second digits, and so on.
template <>
struct Policy<Format::TQ1_0> {
  static constexpr Layout layout{.name = "TQ1_0",
                                 .weights = 256,
                                 .bytes = 54,
                                 .max_code = 2,
                                 .zero = 1,
                                 .ends_in_scale = true};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(in.half(52));
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 3; ++i) {
      Strip fractions = in.strip(16 * i);
      BITMILL_UNROLL
      for (Words& word : fractions.word) word = centred(word);
      BITMILL_UNROLL
      for (std::size_t digit = 0; digit < 5; ++digit) {
        Strip codes;
        BITMILL_UNROLL
        for (std::size_t j = 0; j < 4; ++j) codes.word[j] = take_digit(fractions.word[j]);
        out.codes(i < 2 ? 32 * digit + 16 * i : 160 + 16 * digit, codes);
      }
    }
    Words fractions = centred(in.word(48));
    Strip codes;
    BITMILL_UNROLL
    for (Words& word : codes.word) word = take_digit(fractions);
    out.codes(240, codes);
  }

  static bool encode(std::span<const float, 256> x, std::byte* block) {
    const auto rounded = round_to_trits(x);
    write_run(block, 32, 5, &rounded.codes[0]);
    write_run(block + 32, 16, 5, &rounded.codes[160]);
    write_run(block + 48, 4, 4, &rounded.codes[240]);
    return write_half(block + 52, rounded.scale);
  }

 private:
  static void write_run(std::byte* to, std::size_t bytes, std::size_t digits, const int* trits) {
    for (std::size_t j = 0; j < bytes; ++j) {
      std::size_t number = 0;
      for (std::size_t digit = 0; digit < 5; ++digit) {
        number = 3 * number +
                 (digit < digits ? static_cast<std::size_t>(trits[digit * bytes + j] + 1) : 0);
      }
      to[j] = static_cast<std::byte>(ceil_div(number * 256, 243));
    }
  }
};
