///     six-bit header[16] | nibbles[128]
///
/// Each run of 32 bytes holds two groups: one in its low nibbles, the next in its high ones.
template <>
struct Policy<Format::Q4_K> {
  static constexpr Layout layout{
      .name = "Q4_K", .weights = 256, .bytes = 144, .max_code = 15, .group = 32, .offset = true};
  static constexpr Bounds group_scales{0, 63};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Field<8> scales = decode_six_bit_header(in.strip(0), out);
    BITMILL_NO_UNROLL
    for (std::size_t run = 0; run < 4; ++run) {
      const Strip bytes[2] = {in.strip(16 + 32 * run), in.strip(32 + 32 * run)};
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        out.codes(64 * run + 16 * i, nibbles(bytes[i % 2], i / 2),
                  byte_as_pair(scales.from_byte(2 * run), i / 2));
      }
    }
  }

  static void store(const Grouped& rounded, std::byte* block) {
    store_six_bit_header(rounded, block);
    write_fields<4, 32>(block + 16, rounded.codes);
  }
};
