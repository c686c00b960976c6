///     half scale | half sum | codes[32]
///
/// The sum of the block's values serves ggml's kernels; it is no part of any weight.
template <>
struct Policy<Format::Q8_1> {
  static constexpr Layout layout{.name = "Q8_1", .weights = 32, .bytes = 36, .codes = Codes::int8};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(in.half(0));
    out.codes(0, in.strip(4));
    out.codes(16, in.strip(20));
  }

  static bool encode(std::span<const float, 32> x, std::byte* block) {
    const auto rounded = round_symmetric(x, 127);
    const int sum = std::accumulate(rounded.codes.begin(), rounded.codes.end(), 0);
    write_bytes(block + 4, rounded.codes);
    return write_half(block, rounded.scale) &&
           write_half(block + 2, static_cast<float>(sum) * rounded.scale);
  }
};
