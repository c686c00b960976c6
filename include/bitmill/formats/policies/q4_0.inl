///     half scale | nibbles[16]
template <>
struct Policy<Format::Q4_0> {
  static constexpr Layout layout{
      .name = "Q4_0", .weights = 32, .bytes = 18, .max_code = 15, .zero = 8};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Strip bytes = in.strip(2);
    out.scale(in.half(0));
    out.codes(0, nibbles(bytes, 0));
    out.codes(16, nibbles(bytes, 1));
  }

  static bool encode(std::span<const float, 32> x, std::byte* block) {
    return store(round_around(x, layout.zero), block);
  }

  static bool store(const Rounded<32>& rounded, std::byte* block) {
    write_nibbles(block + 2, rounded.codes);
    return write_half(block, rounded.scale);
  }
};
