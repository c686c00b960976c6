///     half scale | two-bit codes[32]
template <>
struct Policy<Format::PQ2_0> : TwoBitBlocks<128> {
  static constexpr Layout layout = named("PQ2_0");
};
