///     half scale | half offset | fifth bits[4] | nibbles[16]
template <>
struct Policy<Format::Q5_1> {
  static constexpr Layout layout{
      .name = "Q5_1", .weights = 32, .bytes = 24, .max_code = 31, .offset = true};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Strip head = in.strip(0);
    const Strip bytes = in.strip(8);
    out.scale(low_half(head.word[0]));
    out.offset(high_half(head.word[0]));
    out.codes(0, five_bit_codes(bytes, head.word[1], 0));
    out.codes(16, five_bit_codes(bytes, head.word[1], 1));
  }

  static bool encode(std::span<const float, 32> x, std::byte* block) {
    return store(round_between(x, layout.max_code), block);
  }

  static bool store(const Rounded<32>& rounded, std::byte* block) {
    write_fields<1, 1>(block + 4, rounded.codes, 4);
    write_nibbles(block + 8, rounded.codes);
    return write_half(block, rounded.scale) && write_half(block + 2, rounded.offset);
  }
};
