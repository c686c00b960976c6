///     two-bit codes[32]
///
/// Byte j holds weights j, j + 32, j + 64 and j + 96, high bits first. The one scale follows the
/// whole tensor, and blocks run on from row to row: see weight_rows.hpp.
template <>
struct Policy<Format::I2_S> {
  static constexpr Layout layout{
      .name = "I2_S", .weights = 128, .bytes = 32, .max_code = 3, .zero = 1};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(splat(1.0F));
    BITMILL_UNROLL
    for (std::size_t j = 0; j < 32; j += 16) {
      const Strip bytes = in.strip(j);
      BITMILL_UNROLL
      for (std::size_t pair = 0; pair < 4; ++pair)
        out.codes(32 * pair + j, bits(bytes, 6 - 2 * pair, 2));
    }
  }
};
