/// IEEE half precision.
template <>
struct Policy<Format::F16> {
  static constexpr Layout layout{.name = "F16", .weights = 1, .bytes = 2, .codes = Codes::floats};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    BITMILL_UNROLL
    for (std::size_t k = 0; k < Layout::float_run; k += 8) {
      const Strip pairs = in.strip(2 * k);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        out.weight(k + 2 * i, low_half(pairs.word[i]));
        out.weight(k + 2 * i + 1, high_half(pairs.word[i]));
      }
    }
  }

  static bool encode(std::span<const float, 1> x, std::byte* block) {
    return write_half(block, x[0]) || !is_finite(x[0]);
  }
};
