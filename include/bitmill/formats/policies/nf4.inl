///     float scale | 2 x nibbles[16]
template <>
struct Policy<Format::NF4> {
  static constexpr Layout layout{
      .name = "NF4", .weights = 64, .bytes = 36, .codes = Codes::nf4, .max_code = 15};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(as_floats(in.word(0)));
    BITMILL_UNROLL
    for (std::size_t k = 0; k < 64; k += 32) {
      const Strip bytes = in.strip(4 + k / 2);
      out.codes(k, nibbles(bytes, 0));
      out.codes(k + 16, nibbles(bytes, 1));
    }
  }
};
