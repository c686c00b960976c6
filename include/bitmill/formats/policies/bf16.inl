/// The upper 16 bits of a single-precision float.
template <>
struct Policy<Format::BF16> {
  static constexpr Layout layout{.name = "BF16", .weights = 1, .bytes = 2, .codes = Codes::floats};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    BITMILL_UNROLL
    for (std::size_t k = 0; k < Layout::float_run; k += 8) {
      const Strip pairs = in.strip(2 * k);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        out.weight(k + 2 * i, as_floats(pairs.word[i] << 16));
        out.weight(k + 2 * i + 1, as_floats(pairs.word[i] & splat(0xFFFF0000U)));
      }
    }
  }

  static bool encode(std::span<const float, 1> x, std::byte* block) {
    const std::uint16_t bfloat = float_to_bfloat(x[0]);
    write(block, bfloat);
    return is_finite(bfloat_to_float(bfloat)) || !is_finite(x[0]);
  }
};
