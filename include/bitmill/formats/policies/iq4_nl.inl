///     half scale | nibbles[16]
///
/// The nibbles pick from sixteen unevenly spaced values.
template <>
struct Policy<Format::IQ4_NL> {
  static constexpr Layout layout{
      .name = "IQ4_NL", .weights = 32, .bytes = 18, .codes = Codes::int8};
  static constexpr auto nibble_codes = detail::codebooks::iq4;

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Strip bytes = in.strip(2);
    out.scale(in.half(0));
    out.codes(0, translated_nibbles(bytes, 0, codebooks::iq4));
    out.codes(16, translated_nibbles(bytes, 1, codebooks::iq4));
  }

  static void store(const Rounded<32>& rounded, std::byte* block) {
    write_half(block, rounded.scale);
    write_nibbles(block + 2, rounded.codes);
  }
};
