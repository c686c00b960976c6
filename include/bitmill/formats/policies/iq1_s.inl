///     half scale | indices[32] | 8 x (4 x 3 bits of index top, 3 of group scale, 1 of shift)
template <>
struct Policy<Format::IQ1_S> {
  static constexpr Layout layout{
      .name = "IQ1_S", .weights = 256, .bytes = 50, .max_code = 18, .zero = 9, .group = 32};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    out.scale(low_half(in.word(0)) * splat(0.125F));
    const auto indices = in.field<32>(2);
    const Strip groups = in.strip(34);
    BITMILL_NO_UNROLL
    for (std::size_t group = 0; group < 8; ++group) {
      const Words extra = groups.from_byte(2 * group);
      const Words scale = odd_scale(extra, 12, 3);
      const Words shift = iq1_shift(extra, 15);
      Words index[4];
      BITMILL_UNROLL
      for (std::size_t j = 0; j < 4; ++j)
        index[j] = lane_bits(indices.word[group], 8 * j, 8) | lane_bits(extra, 3 * j, 3, 8);
      BITMILL_UNROLL
      for (std::size_t half = 0; half < 2; ++half) {
        const Strip codes =
            lookup_strip(codebooks::iq1.data(), index[2 * half], index[2 * half + 1]);
        out.codes(32 * group + 16 * half, shifted(codes, shift, shift), scale);
      }
    }
  }
};
