///     five trits a byte[16] | five trits a byte[8] | four trits a byte[2] | half scale
///
/// Within each of the three runs, the first digits of all bytes come first, as in TQ1_0.
template <>
struct Policy<Format::PTQ1_0> {
  static constexpr Layout layout{
      .name = "PTQ1_0", .weights = 128, .bytes = 28, .max_code = 2, .zero = 1, .rounded = 32};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    Strip first = in.strip(0);
    const Strip rest = in.strip(12);
    out.scale(high_half(rest.word[3]));
    BITMILL_UNROLL
    for (Words& word : first.word) word = centred(word);
    BITMILL_UNROLL
    for (std::size_t k = 0; k < 80; k += 16) {
      out.codes(k, Strip{{take_digit(first.word[0]), take_digit(first.word[1]),
                          take_digit(first.word[2]), take_digit(first.word[3])}});
    }
    Words low = centred(rest.word[1]), high = centred(rest.word[2]);
    BITMILL_UNROLL
    for (std::size_t k = 80; k < 112; k += 16)
      out.codes(k, Strip{{take_digit(low), take_digit(high), take_digit(low), take_digit(high)}});

    // A quad of the last run is two digits of two bytes.
    Words early = centred((rest.word[3] & splat(0xFFFFU)) | (tripled(rest.word[3]) << 16));
    Words late = tripled(tripled(early));
    out.codes(112, Strip{{take_digit(low), take_digit(high), take_digit(early), take_digit(late)}});
  }
};
