///     nibbles[128] | two-bit tops[64] | int8 group scales[16] | half scale
///
/// Each run of 64 bytes holds 128 nibbles: the first 64 low, the rest high.
template <>
struct Policy<Format::Q6_K> {
  static constexpr Layout layout{.name = "Q6_K",
                                 .weights = 256,
                                 .bytes = 210,
                                 .max_code = 63,
                                 .zero = 32,
                                 .group = 16,
                                 .ends_in_scale = true};
  static constexpr Bounds group_scales{-128, 127};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(in.half(208));
    const Strip scales = in.strip(192);
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 4; ++i) {
      const Strip tops = in.strip(128 + 16 * i);
      BITMILL_UNROLL
      for (std::size_t run = 0; run < 2; ++run) {
        const Strip bytes = in.strip(64 * (i / 2) + 32 * run + 16 * (i % 2));
        BITMILL_UNROLL
        for (std::size_t half = 0; half < 2; ++half) {
          const std::size_t pair = 2 * half + run;
          const std::size_t k = two_bit_position(i, pair);
          out.codes(k, nibbles(bytes, half) | bits(tops, 2 * pair, 2, 4),
                    two_bit_scale(scales, i, pair));
        }
      }
    }
  }

  static void store(const Grouped& rounded, std::byte* block) {
    write_fields<4, 64>(block, rounded.codes);
    write_fields<2, 32>(block + 128, rounded.codes, 4);
    write_bytes(block + 192, rounded.group_scales);
    write_half(block + 208, rounded.scale);
  }
};
