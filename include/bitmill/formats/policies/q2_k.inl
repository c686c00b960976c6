///     groups[16] | two-bit codes[64] | half scale | half minimum
///
/// A group's byte has its scale in the low nibble and its minimum in the high one.
template <>
struct Policy<Format::Q2_K> {
  static constexpr Layout layout{
      .name = "Q2_K", .weights = 256, .bytes = 84, .max_code = 3, .group = 16, .offset = true};
  static constexpr Bounds group_scales{0, 15};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Words halves = in.word(80);
    out.scale(low_half(halves));
    out.offset(high_half(halves ^ splat(float_sign)));

    const Strip groups = in.strip(0);
    const Strip scales = bits(groups, 0, 4);
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) out.minimums(i, bits(groups.word[i], 4, 4));

    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 4; ++i) {
      const Strip bytes = in.strip(16 + 16 * i);
      BITMILL_UNROLL
      for (std::size_t pair = 0; pair < 4; ++pair) {
        out.codes(two_bit_position(i, pair), bits(bytes, 2 * pair, 2),
                  two_bit_scale(scales, i, pair));
      }
    }
  }

  static void store(const Grouped& rounded, std::byte* block) {
    for (std::size_t g = 0; g < 16; ++g)
      block[g] = static_cast<std::byte>(rounded.group_scales[g] | (rounded.group_minimums[g] << 4));
    write_fields<2, 32>(block + 16, rounded.codes);
    write_half(block + 80, rounded.scale);
    write_half(block + 82, -rounded.offset);
  }
};
