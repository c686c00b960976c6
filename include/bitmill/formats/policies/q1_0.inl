///     half scale | signs[16]
///
/// A byte holds eight consecutive weights, low bit first. A set bit is +1 and a clear one -1, which
/// are codes 2 and 0 around a zero of 1.
template <>
struct Policy<Format::Q1_0> {
  static constexpr Layout layout{.name = "Q1_0",
                                 .weights = 128,
                                 .bytes = 18,
                                 .max_code = 2,
                                 .zero = 1,
                                 .interleave = 8,
                                 .rounded = 32};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Strip signs = in.strip(2);
    out.scale(in.half(0));
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 8; ++i) {
      Strip codes;
      BITMILL_UNROLL
      for (std::size_t j = 0; j < 4; ++j)
        codes.word[j] = bits(signs.word[i / 2], i % 2 * 4 + j, 1, 1);
      out.codes(16 * i, codes);
    }
  }

  static bool encode(std::span<const float, 128> x, std::byte* block) {
    const auto rounded = round_to_signs(x);
    write_fields<1, 1>(block + 2, rounded.codes);
    return write_half(block, rounded.scale);
  }
};
