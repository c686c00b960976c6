///     half scale | indices[64] | ninth index bits[8] | signs[32] | scale nibbles[4]
template <>
struct Policy<Format::IQ3_S> {
  static constexpr Layout layout{
      .name = "IQ3_S", .weights = 256, .bytes = 110, .max_code = 30, .zero = 15, .group = 32};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    out.scale(low_half(in.word(0)));
    const auto indices = in.field<64>(2);
    const Strip ninths = in.strip(66);  // only its first half
    const auto signs = in.field<32>(74);
    const Words scales = in.word(106);
    BITMILL_NO_UNROLL
    for (std::size_t group = 0; group < 8; ++group) {
      const Words ninth = ninths.from_byte(group);
      const Words scale = odd_scale(scales >> static_cast<int>(4 * group), 0, 4);
      BITMILL_UNROLL
      for (std::size_t half = 0; half < 2; ++half) {
        Strip magnitudes;
        BITMILL_UNROLL
        for (std::size_t j = 0; j < 4; ++j) {
          const Words index = lane_bits(indices.word[2 * group + half], 8 * j, 8) |
                              lane_bits(ninth, 4 * half + j, 1, 8);
          magnitudes.word[j] = lookup(codebooks::iq3_s.data(), index);
        }
        out.codes(32 * group + 16 * half,
                  apply_signs(magnitudes, signs.word[group], half, layout.zero), scale);
      }
    }
  }
};
