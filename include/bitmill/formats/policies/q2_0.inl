///     half scale | two-bit codes[16]
template <>
struct Policy<Format::Q2_0> : TwoBitBlocks<64> {
  static constexpr Layout layout = named("Q2_0");
};
