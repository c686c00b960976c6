///     float scale | codes[256] | int16 sums[16]
///
/// The sums of each 16 codes serve ggml's kernels; they are no part of any weight.
template <>
struct Policy<Format::Q8_K> {
  static constexpr Layout layout{
      .name = "Q8_K", .weights = 256, .bytes = 292, .codes = Codes::int8};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(as_floats(in.word(0)));
    BITMILL_NO_UNROLL
    for (std::size_t k = 0; k < 256; k += 16) out.codes(k, in.strip(4 + k));
  }

  static bool encode(std::span<const float, 256> x, std::byte* block) {
    const float largest = extreme(x);
    const bool empty = std::abs(largest) < tiny;
    const float inverse = empty ? 0.0F : -127.0F / largest;
    write(block, empty ? 0.0F : 1.0F / inverse);
    for (std::size_t run = 0; run < 16; ++run) {
      std::array<int, 16> codes{};
      for (std::size_t i = 0; i < 16; ++i)
        codes[i] = static_cast<int>(std::lrint(x[16 * run + i] * inverse));
      write_bytes(block + 4 + 16 * run, codes);
      write(block + 260 + 2 * run,
            static_cast<std::int16_t>(std::accumulate(codes.begin(), codes.end(), 0)));
    }
    return true;
  }
};
