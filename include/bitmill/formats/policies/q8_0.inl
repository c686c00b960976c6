///     half scale | codes[32]
template <>
struct Policy<Format::Q8_0> {
  static constexpr Layout layout{.name = "Q8_0", .weights = 32, .bytes = 34, .codes = Codes::int8};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    out.scale(in.half(0));
    out.codes(0, in.strip(2));
    out.codes(16, in.strip(18));
  }

  static bool encode(std::span<const float, 32> x, std::byte* block) {
    const auto rounded = round_symmetric(x, 127);
    write_bytes(block + 2, rounded.codes);
    return write_half(block, rounded.scale);
  }
};
