// Shared by the formats whose nibbles are E2M1 floats: a sign, two bits of exponent and one of
// mantissa. Doubled, their values are the whole numbers from -12 to 12.

inline constexpr int fp4_zero = 12;

constexpr std::array<std::uint8_t, 16> fp4_table() {
  return around(fp4_zero, {0, 1, 2, 3, 4, 6, 8, 12});
}

/// The codes that nibbles stand for.
BITMILL_INLINE Strip fp4_codes(Strip nibbles) {
  constexpr std::array<std::uint8_t, 16> codes = fp4_table();
  BITMILL_UNROLL
  for (Words& word : nibbles.word) word = translate(word, codes);
  return nibbles;
}
