///     E4M3 group scales[4] | 4 x nibbles[8]
///
/// Byte j of a group holds its weights j and j + 8. The scales have no sign, and 0x7F reads as 0.
/// A file has one more scale for the whole tensor, which belongs in WeightsView::scale.
template <>
struct Policy<Format::NVFP4> {
  static constexpr Layout layout{.name = "NVFP4",
                                 .weights = 64,
                                 .bytes = 36,
                                 .max_code = 24,
                                 .zero = fp4_zero,
                                 .group = 16,
                                 .float_groups = true,
                                 .rounded = 32};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    // Read as a half, a group's scale is 256 times too small, and the codes are doubled.
    out.scale(splat(128.0F));
    const Words raw = in.word(0);
    const Words scales = bits(raw ^ greater_bytes(raw, splat_byte(0x7E)), 0, 7);
    BITMILL_UNROLL
    for (std::size_t pair = 0; pair < 2; ++pair) {
      const Strip bytes = in.strip(4 + 16 * pair);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 2; ++i) {
        const std::size_t group = 2 * pair + i;
        const Words front = bytes.word[2 * i];
        const Words back = bytes.word[2 * i + 1];
        const Strip codes = bits(Strip{{front, back, front >> 4, back >> 4}}, 0, 4);
        out.codes(16 * group, fp4_codes(codes),
                  as_words(low_half(lane_bits(scales, 8 * group, 7, 7))));
      }
    }
  }
};
