///     half scale | half offset | nibbles[16]
template <>
struct Policy<Format::Q4_1> {
  static constexpr Layout layout{
      .name = "Q4_1", .weights = 32, .bytes = 20, .max_code = 15, .offset = true};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Words halves = in.word(0);
    const Strip bytes = in.strip(4);
    out.scale(low_half(halves));
    out.offset(high_half(halves));
    out.codes(0, nibbles(bytes, 0));
    out.codes(16, nibbles(bytes, 1));
  }

  static bool encode(std::span<const float, 32> x, std::byte* block) {
    return store(round_between(x, layout.max_code), block);
  }

  static bool store(const Rounded<32>& rounded, std::byte* block) {
    write_nibbles(block + 4, rounded.codes);
    return write_half(block, rounded.scale) && write_half(block + 2, rounded.offset);
  }
};
