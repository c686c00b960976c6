///     half scale | 32 x (9 bits of index, 7 bits of signs) | scale nibbles[8]
template <>
struct Policy<Format::IQ2_XS> {
  static constexpr Layout layout{
      .name = "IQ2_XS", .weights = 256, .bytes = 74, .max_code = 86, .zero = 43, .group = 16};
  static constexpr auto levels = around(layout.zero, {8, 25, 43});

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const auto entries = field<64>(in, 2);
    Indices<std::uint64_t> indices;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 32; ++i)
      indices.index[i] = lane_bits(entries.word[i / 2], 16 * (i % 2), 9);

    out.scale(in.half(0) * splat(0.125F));
    const Strip tail = in.strip(58);  // the scales are its second half
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 8; ++i) {
      const Words first = entries.word[2 * i];
      const Words second = entries.word[2 * i + 1];
      const Words signs = with_parity(lane_bits(first, 9, 7) | lane_bits(first, 25, 7, 8) |
                                      lane_bits(second, 9, 7, 16) | lane_bits(second, 25, 7, 24));
      const Words scales = tail.from_byte(8 + i);
      BITMILL_UNROLL
      for (std::size_t half = 0; half < 2; ++half) {
        const std::size_t k = 32 * i + 16 * half;
        const Strip magnitudes = indices.strip(codebooks::iq2_xs.data(), k);
        out.codes(k, apply_signs(magnitudes, signs, half, layout.zero),
                  odd_scale(scales, 4 * half, 4));
      }
    }
  }
};
