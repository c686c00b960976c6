/// IEEE single precision.
template <>
struct Policy<Format::F32> {
  static constexpr Layout layout{.name = "F32", .weights = 1, .bytes = 4, .codes = Codes::floats};

  template <class Sink>
  static BITMILL_INLINE void decode(const Blocks& in, Sink& out) {
    BITMILL_UNROLL
    for (std::size_t k = 0; k < Layout::float_run; k += 4) {
      const Strip floats = in.strip(4 * k);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) out.weight(k + i, as_floats(floats.word[i]));
    }
  }

  static bool encode(std::span<const float, 1> x, std::byte* block) {
    write(block, x[0]);
    return true;
  }
};
