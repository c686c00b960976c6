///     half scale | two-bit scale tops[2] | scale nibbles[4] | 8 x nibbles[16]
///
/// Each group's nibbles lie as in IQ4_NL. Group scales have six bits and count from 32.
template <>
struct Policy<Format::IQ4_XS> {
  static constexpr Layout layout{
      .name = "IQ4_XS", .weights = 256, .bytes = 136, .codes = Codes::int8, .group = 32};
  static constexpr Bounds group_scales{-32, 31};
  static constexpr auto nibble_codes = detail::codebooks::iq4;

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Strip head = in.strip(0);
    out.scale(low_half(head.word[0]));
    BITMILL_NO_UNROLL
    for (std::size_t group = 0; group < 8; ++group) {
      const int g = static_cast<int>(group);
      const Words six_bits =
          lane_bits(head.word[1] >> (4 * g), 0, 4) | lane_bits(head.word[0] >> (2 * g), 16, 2, 4);
      const Words scale = byte_as_pair(sub_bytes(six_bits, splat(32U)), 0);
      const Strip bytes = in.strip(8 + 16 * group);
      out.codes(32 * group, translated_nibbles(bytes, 0, codebooks::iq4), scale);
      out.codes(32 * group + 16, translated_nibbles(bytes, 1, codebooks::iq4), scale);
    }
  }

  static void store(const Grouped& rounded, std::byte* block) {
    const auto scales = biased_scales(rounded, group_scales);
    write_half(block, rounded.scale);
    write_fields<2, 1>(block + 2, {scales.data(), 8}, 4);
    write_fields<4, 1>(block + 4, {scales.data(), 8});
    write_nibbles(block + 8, rounded.codes);
  }
};
