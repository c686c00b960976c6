///     half scale | fifth bits[4] | nibbles[16]
template <>
struct Policy<Format::Q5_0> {
  static constexpr Layout layout{
      .name = "Q5_0", .weights = 32, .bytes = 22, .max_code = 31, .zero = 16};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Words fifth = in.word(2);
    const Strip bytes = in.strip(6);
    out.scale(in.half(0));
    out.codes(0, five_bit_codes(bytes, fifth, 0));
    out.codes(16, five_bit_codes(bytes, fifth, 1));
  }

  static bool encode(std::span<const float, 32> x, std::byte* block) {
    return store(round_around(x, layout.zero), block);
  }

  static bool store(const Rounded<32>& rounded, std::byte* block) {
    write_fields<1, 1>(block + 2, rounded.codes, 4);
    write_nibbles(block + 6, rounded.codes);
    return write_half(block, rounded.scale);
  }
};
