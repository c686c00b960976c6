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
    auto rounded = round_to_trits(x);
    for (int& code : rounded.codes) code += layout.zero;
    write_fields<2, 32>(block, rounded.codes);
    return write_half(block + 64, rounded.scale);
  }
};
