///     half scale | indices[64] | 8 x (28 bits of signs, 4 bits of group scale)
template <>
struct Policy<Format::IQ3_XXS> {
  static constexpr Layout layout{
      .name = "IQ3_XXS", .weights = 256, .bytes = 98, .max_code = 124, .zero = 62, .group = 32};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    out.scale(low_half(in.word(0)) * splat(0.25F));
    const auto indices = in.field<64>(2);
    const auto groups = in.field<32>(66);
    BITMILL_NO_UNROLL
    for (std::size_t group = 0; group < 8; ++group) {
      const Words signs = unpack_signs(groups.word[group]);
      const Words scale = odd_scale(groups.word[group], 28, 4);
      BITMILL_UNROLL
      for (std::size_t half = 0; half < 2; ++half) {
        Strip magnitudes;
        BITMILL_UNROLL
        for (std::size_t j = 0; j < 4; ++j) {
          magnitudes.word[j] = lookup(codebooks::iq3_xxs.data(),
                                      lane_bits(indices.word[2 * group + half], 8 * j, 8));
        }
        out.codes(32 * group + 16 * half, apply_signs(magnitudes, signs, half, layout.zero), scale);
      }
    }
  }
};
