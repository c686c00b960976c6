// Shared by the formats that hold 32 codes in 16 bytes: byte j has code j in its low nibble and
// code j + 16 in its high one. `half` picks between the two.

BITMILL_INLINE Strip nibbles(const Strip& bytes, std::size_t half) {
  return bits(bytes, 4 * half, 4);
}

/// Five-bit codes: bit j of `fifth` tops code j.
BITMILL_INLINE Strip five_bit_codes(const Strip& bytes, Words fifth, std::size_t half) {
  Strip codes = nibbles(bytes, half);
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i) {
    codes.word[i] = codes.word[i] | (bits_to_bytes(fifth, 4 * half + i) & splat_byte(16));
  }
  return codes;
}

/// The signed bytes that the nibbles stand for.
BITMILL_INLINE Strip translated_nibbles(const Strip& bytes, std::size_t half,
                                        const std::array<std::uint8_t, 16>& table) {
  Strip codes = nibbles(bytes, half);
  BITMILL_UNROLL
  for (Words& word : codes.word) word = translate(word, table);
  return codes;
}
