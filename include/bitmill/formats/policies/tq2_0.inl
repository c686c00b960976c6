///     two-bit codes[64] | half scale
///
/// Quantizers write codes 0 to 2; code 3 reads as +2.
template <>
struct Policy<Format::TQ2_0> {
  static constexpr Layout layout{.name = "TQ2_0",
                                 .weights = 256,
                                 .bytes = 66,
                                 .max_code = 3,
                                 .zero = 1,
                                 .ends_in_scale = true};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(in.half(64));
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 4; ++i) {
      const Strip bytes = in.strip(16 * i);
      BITMILL_UNROLL
      for (std::size_t pair = 0; pair < 4; ++pair)
        out.codes(two_bit_position(i, pair), bits(bytes, 2 * pair, 2));
    }
  }

  static bool encode(std::span<const float, 256> x, std::byte* block) {
    const auto rounded = round_symmetric(x, 1);
    for (std::size_t j = 0; j < 64; ++j) {
      int byte = 0;
      for (std::size_t pair = 0; pair < 4; ++pair) {
        byte |= (rounded.codes[two_bit_position(j / 16, pair) + j % 16] + 1) << (2 * pair);
      }
      block[j] = static_cast<std::byte>(byte);
    }
    return write_half(block + 64, rounded.scale);
  }
};
