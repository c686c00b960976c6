// What Q2_0 and PQ2_0 share, which is all but the length of a block.

///     half scale | two-bit codes[Weights / 4]
///
/// A byte holds four consecutive weights, low bits first. Quantizers write codes 0 to 2; code 3
/// reads as +2.
template <std::size_t Weights>
struct TwoBitBlocks {
  static constexpr Layout named(const char* name) {
    return {.name = name,
            .weights = Weights,
            .bytes = 2 + Weights / 4,
            .max_code = 3,
            .zero = 1,
            .interleave = 4,
            .rounded = 32};
  }

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(in.half(0));
    BITMILL_UNROLL
    for (std::size_t k = 0; k < Weights; k += 64) {
      const Strip bytes = in.strip(2 + k / 4);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        const Words word = bytes.word[i];
        out.codes(k + 16 * i,
                  Strip{{bits(word, 0, 2), bits(word, 2, 2), bits(word, 4, 2), bits(word, 6, 2)}});
      }
    }
  }

  static bool encode(std::span<const float, Weights> x, std::byte* block) {
    auto rounded = round_to_trits(x);
    for (int& code : rounded.codes) ++code;
    write_fields<2, 1>(block + 2, rounded.codes);
    return write_half(block, rounded.scale);
  }
};
