///     half scale | 8 x (indices[4] | 28 bits of signs, 4 bits of group scale)
template <>
struct Policy<Format::IQ2_XXS> {
  static constexpr Layout layout{
      .name = "IQ2_XXS", .weights = 256, .bytes = 66, .max_code = 86, .zero = 43, .group = 32};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    out.scale(low_half(in.word(0)) * splat(0.125F));
    const auto groups = in.field<64>(2);
    BITMILL_NO_UNROLL
    for (std::size_t group = 0; group < 8; ++group) {
      const Words indices = groups.word[2 * group];
      const Words signs = unpack_signs(groups.word[2 * group + 1]);
      const Words scale = odd_scale(groups.word[2 * group + 1], 28, 4);
      BITMILL_UNROLL
      for (std::size_t half = 0; half < 2; ++half) {
        const Strip magnitudes =
            lookup_strip(codebooks::iq2_xxs.data(), lane_bits(indices, 16 * half, 8),
                         lane_bits(indices, 16 * half + 8, 8));
        out.codes(32 * group + 16 * half, apply_signs(magnitudes, signs, half, layout.zero), scale);
      }
    }
  }
};
