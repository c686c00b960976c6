// Shared by the IQ formats, whose codes are entries of a codebook with separate signs.

/// The `width` bits of each lane that start at bit `from`, moved to bit `to`.
BITMILL_INLINE Words lane_bits(Words word, std::size_t from, std::size_t width,
                               std::size_t to = 0) {
  const Words moved =
      from >= to ? word >> static_cast<int>(from - to) : word << static_cast<int>(to - from);
  return moved & splat(((1U << width) - 1) << to);
}

/// The group scale 2n + 1, for the n in the `width` bits at `from`.
BITMILL_INLINE Words odd_scale(Words word, std::size_t from, std::size_t width) {
  return byte_as_pair(lane_bits(word, from, width, 1) | splat(1U), 0);
}

/// Completes bytes of seven signs with the eighth, which makes the count of negatives even.
BITMILL_INLINE Words with_parity(Words sevens) {
  Words parity = sevens ^ (sevens << 4);
  parity = parity ^ (parity << 2);
  parity = parity ^ (parity << 1);
  return sevens | (parity & splat_byte(0x80));
}

/// The 32 signs that the low 28 bits of `packed` hold, seven to each eight weights.
BITMILL_INLINE Words unpack_signs(Words packed) {
  const Words halves = lane_bits(packed, 0, 14) | lane_bits(packed, 14, 14, 16);
  return with_parity((halves & splat(0x007F007FU)) | ((halves << 1) & splat(0x7F007F00U)));
}

/// Sixteen codes from two entries of eight.
BITMILL_INLINE Strip lookup_strip(const std::uint64_t* codebook, Words first, Words second) {
  Strip codes;
  lookup(codebook, first, codes.word[0], codes.word[1]);
  lookup(codebook, second, codes.word[2], codes.word[3]);
  return codes;
}

/// `zero` plus or minus each magnitude, by the 16 bits in one half of `signs`.
BITMILL_INLINE Strip apply_signs(Strip magnitudes, Words signs, std::size_t half, int zero) {
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i) {
    const Words negative = bits_to_bytes(signs, 4 * half + i);
    const Words base = sub_bytes(splat_byte(static_cast<std::uint32_t>(zero)), negative);
    magnitudes.word[i] = add_bytes(magnitudes.word[i] ^ negative, base);
  }
  return magnitudes;
}

/// IQ1 weights are a trit plus or minus 1/8, which in eighths is a code from 0 to 18 around 9. The
/// codebook holds the lower of each two codes; this is what to add unless the bit at `from` is set.
BITMILL_INLINE Words iq1_shift(Words word, std::size_t from) {
  const Words pair = byte_as_pair(lane_bits(word, from, 1, 1) ^ splat(2U), 0);
  return pair | (pair << 8);
}

BITMILL_INLINE Strip shifted(const Strip& codes, Words first_eight, Words second_eight) {
  return {{codes.word[0] | first_eight, codes.word[1] | first_eight, codes.word[2] | second_eight,
           codes.word[3] | second_eight}};
}
