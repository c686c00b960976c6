///     half scale | indices[32] | signs[32] | two-bit index tops[8] | scale nibbles[8]
template <>
struct Policy<Format::IQ2_S> {
  static constexpr Layout layout{
      .name = "IQ2_S", .weights = 256, .bytes = 82, .max_code = 86, .zero = 43, .group = 16};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    out.scale(low_half(in.word(0)) * splat(0.125F));
    const auto indices = in.field<32>(2);
    const auto signs = in.field<32>(34);
    const Strip tail = in.strip(66);
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 8; ++i) {
      const Words tops = tail.from_byte(i);
      const Words scales = tail.from_byte(8 + i);
      Words index[4];
      BITMILL_UNROLL
      for (std::size_t j = 0; j < 4; ++j)
        index[j] = lane_bits(indices.word[i], 8 * j, 8) | lane_bits(tops, 2 * j, 2, 8);
      BITMILL_UNROLL
      for (std::size_t half = 0; half < 2; ++half) {
        const Strip magnitudes =
            lookup_strip(codebooks::iq2_s.data(), index[2 * half], index[2 * half + 1]);
        out.codes(32 * i + 16 * half, apply_signs(magnitudes, signs.word[i], half, layout.zero),
                  odd_scale(scales, 4 * half, 4));
      }
    }
  }
};
