///     third bits[32] | two-bit codes[64] | scale nibbles[8] | scale tops[4] | half scale
///
/// Bit b of byte j tops the code of weight 32b + j. Group scales have six bits and count from 32.
template <>
struct Policy<Format::Q3_K> {
  static constexpr Layout layout{.name = "Q3_K",
                                 .weights = 256,
                                 .bytes = 110,
                                 .max_code = 7,
                                 .zero = 4,
                                 .group = 16,
                                 .ends_in_scale = true};
  static constexpr Bounds group_scales{-32, 31};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Strip tail = in.strip(94);  // two bytes early, so as to end with the block
    out.scale(high_half(tail.word[3]));

    Field<12> packed;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 3; ++i)
      packed.word[i] = (tail.word[i] >> 16) | (tail.word[i + 1] << 16);
    Strip scales;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) {
      const Words six_bits =
          bits(packed.word[i % 2], 4 * (i / 2), 4) | bits(packed.word[2], 2 * i, 2, 4);
      scales.word[i] = sub_bytes(six_bits, splat_byte(32));
    }

    const Strip thirds[2] = {in.strip(0), in.strip(16)};
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 4; ++i) {
      const Strip bytes = in.strip(32 + 16 * i);
      const Strip third = thirds[i % 2] >> (4 * (i / 2));
      BITMILL_UNROLL
      for (std::size_t pair = 0; pair < 4; ++pair) {
        out.codes(two_bit_position(i, pair), bits(bytes, 2 * pair, 2) | bits(third, pair, 1, 2),
                  two_bit_scale(scales, i, pair));
      }
    }
  }

  static void store(const Grouped& rounded, std::byte* block) {
    const auto scales = biased_scales(rounded, group_scales);
    write_fields<1, 32>(block, rounded.codes, 2);
    write_fields<2, 32>(block + 32, rounded.codes);
    write_fields<4, 8>(block + 96, scales);
    write_fields<2, 4>(block + 104, scales, 4);
    write_half(block + 108, rounded.scale);
  }
};
