///     exponent | nibbles[16]
///
/// The scale is 2 to the power of `exponent - 127`.
template <>
struct Policy<Format::MXFP4> {
  static constexpr Layout layout{
      .name = "MXFP4", .weights = 32, .bytes = 17, .max_code = 24, .zero = fp4_zero};
  static constexpr auto nibble_codes = fp4_table();
  /// Of half the scale, since the codes are doubled. Above these, some codes overflow a float.
  static constexpr Bounds exponents{-128, 124};

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    // Half the scale, as two factors: the least ones have no exponent of their own in a float.
    const Words twice = in.first_byte() + splat(126U);
    out.scale(as_floats((twice >> 1) << 23) * as_floats(((twice + splat(1U)) >> 1) << 23));
    const Strip bytes = in.strip(1);
    out.codes(0, fp4_codes(nibbles(bytes, 0)));
    out.codes(16, fp4_codes(nibbles(bytes, 1)));
  }

  static void store(const Shifted& rounded, std::byte* block) {
    block[0] = static_cast<std::byte>(rounded.exponent - exponents.least);
    write_nibbles(block + 1, rounded.codes);
  }
};
