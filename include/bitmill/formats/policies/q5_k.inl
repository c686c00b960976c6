///     six-bit header[16] | fifth bits[32] | nibbles[128]
///
/// The nibbles lie as in Q4_K. Bit g of byte j tops code j of group g.
template <>
struct Policy<Format::Q5_K> {
  static constexpr Layout layout{
      .name = "Q5_K", .weights = 256, .bytes = 176, .max_code = 31, .group = 32, .offset = true};
  static constexpr Bounds group_scales{0, 63};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Field<8> scales = decode_six_bit_header(in.strip(0), out);
    const Strip fifths[2] = {in.strip(16), in.strip(32)};
    BITMILL_NO_UNROLL
    for (std::size_t run = 0; run < 4; ++run) {
      const Strip bytes[2] = {in.strip(48 + 32 * run), in.strip(64 + 32 * run)};
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        const Strip codes =
            nibbles(bytes[i % 2], i / 2) | bits(fifths[i % 2] >> (2 * run), i / 2, 1, 4);
        out.codes(64 * run + 16 * i, codes, byte_as_pair(scales.from_byte(2 * run), i / 2));
      }
    }
  }

  static void store(const Grouped& rounded, std::byte* block) {
    store_six_bit_header(rounded, block);
    write_fields<1, 32>(block + 16, rounded.codes, 4);
    write_fields<4, 32>(block + 48, rounded.codes);
  }
};
