/// IEEE single precision.
template <>
struct Policy<Format::F32> {
  static constexpr Layout layout{.name = "F32", .weights = 1, .bytes = 4, .codes = Codes::floats};

  static BITMILL_INLINE Floats load(const auto& rows, std::size_t offset) {
    return as_floats(load_along<std::uint32_t>(rows, offset));
  }

  static bool encode(std::span<const float, 1> x, std::byte* block) {
    write(block, x[0]);
    return true;
  }
};
