///     E4M3 floats[32]
///
/// ggml gives this type no blocks. Here it has some, so K must be a multiple of 32.
template <>
struct Policy<Format::F8_E4M3> {
  static constexpr Layout layout{
      .name = "F8_E4M3", .weights = 32, .bytes = 32, .codes = Codes::e4m3};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(splat(1.0F));
    out.codes(0, in.strip(0));
    out.codes(16, in.strip(16));
  }
};

///     float scale | E4M3 floats[64]
template <>
struct Policy<Format::F8_64> {
  static constexpr Layout layout{.name = "F8_64", .weights = 64, .bytes = 68, .codes = Codes::e4m3};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(as_floats(in.word(0)));
    BITMILL_UNROLL
    for (std::size_t k = 0; k < 64; k += 16) out.codes(k, in.strip(4 + k));
  }
};
