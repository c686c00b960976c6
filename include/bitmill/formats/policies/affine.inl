// The formats of families/affine_blocks.inl. Each is named for its bits and the length of its
// block.

template <>
struct Policy<Format::A2_32> : AffineBlocks<2, 32> {
  static constexpr Layout layout = named("A2_32");
};

template <>
struct Policy<Format::A2_64> : AffineBlocks<2, 64> {
  static constexpr Layout layout = named("A2_64");
};

template <>
struct Policy<Format::A2_128> : AffineBlocks<2, 128> {
  static constexpr Layout layout = named("A2_128");
};

template <>
struct Policy<Format::A3_32> : AffineBlocks<3, 32> {
  static constexpr Layout layout = named("A3_32");
};

template <>
struct Policy<Format::A3_64> : AffineBlocks<3, 64> {
  static constexpr Layout layout = named("A3_64");
};

template <>
struct Policy<Format::A3_128> : AffineBlocks<3, 128> {
  static constexpr Layout layout = named("A3_128");
};

template <>
struct Policy<Format::A4_32> : AffineBlocks<4, 32> {
  static constexpr Layout layout = named("A4_32");
};

template <>
struct Policy<Format::A4_64> : AffineBlocks<4, 64> {
  static constexpr Layout layout = named("A4_64");
};

template <>
struct Policy<Format::A4_128> : AffineBlocks<4, 128> {
  static constexpr Layout layout = named("A4_128");
};

template <>
struct Policy<Format::A5_32> : AffineBlocks<5, 32> {
  static constexpr Layout layout = named("A5_32");
};

template <>
struct Policy<Format::A5_64> : AffineBlocks<5, 64> {
  static constexpr Layout layout = named("A5_64");
};

template <>
struct Policy<Format::A6_32> : AffineBlocks<6, 32> {
  static constexpr Layout layout = named("A6_32");
};

template <>
struct Policy<Format::A6_64> : AffineBlocks<6, 64> {
  static constexpr Layout layout = named("A6_64");
};

template <>
struct Policy<Format::A8_32> : AffineBlocks<8, 32> {
  static constexpr Layout layout = named("A8_32");
};

template <>
struct Policy<Format::A8_64> : AffineBlocks<8, 64> {
  static constexpr Layout layout = named("A8_64");
};

///     float scale | float offset | codes[32]
///
/// For the rare scales and biases that halves cannot hold.
template <>
struct Policy<Format::A8_F32> {
  static constexpr Layout layout{
      .name = "A8_F32", .weights = 32, .bytes = 40, .codes = Codes::int8, .offset = true};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(as_floats(in.word(0)));
    out.offset(as_floats(in.word(4)));
    out.codes(0, in.strip(8));
    out.codes(16, in.strip(24));
  }
};
