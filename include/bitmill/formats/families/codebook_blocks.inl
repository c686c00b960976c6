// Shared by the IQ formats, whose codes are entries of a codebook with separate signs.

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

/// The codebook indices of a whole block. They are all worked out before the first is used: a
/// lookup reads its lanes back from memory, and would otherwise wait for the store each time.
template <class Entry>
struct Indices {
  static constexpr std::size_t per_strip = 16 / sizeof(Entry);

  Words index[16 * per_strip];

  /// Sets indices 4i to 4i + 3: each is a byte of `lows` under `width` bits of `tops`. Those fields
  /// start at bit 0 and lie `pitch` bits apart.
  BITMILL_INLINE void set_four(std::size_t i, Words lows, Words tops = splat(0U),
                               std::size_t width = 0, std::size_t pitch = 0) {
    BITMILL_UNROLL
    for (std::size_t j = 0; j < 4; ++j) {
      const Words low = lane_bits(lows, 8 * j, 8);
      index[4 * i + j] = width == 0 ? low : low | lane_bits(tops, pitch * j, width, 8);
    }
  }

  /// The entries for weights k to k + 15.
  BITMILL_INLINE Strip strip(const Entry* codebook, std::size_t k) const {
    Strip entries;
    BITMILL_UNROLL
    for (std::size_t j = 0; j < per_strip; ++j) {
      lookup(codebook, index[k / sizeof(Entry) + j], &entries.word[j * sizeof(Entry) / 4]);
    }
    return entries;
  }
};

/// `zero` plus or minus each magnitude, by the 16 bits in one half of `signs`.
BITMILL_INLINE Strip apply_signs(Strip magnitudes, Words signs, std::size_t half, int zero) {
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i) {
    const Words negative = bits_to_bytes(signs, 4 * half + i);
    // Every byte ends in range, so the borrows between them cancel.
    magnitudes.word[i] =
        (magnitudes.word[i] ^ negative) - negative + splat_byte(static_cast<std::uint32_t>(zero));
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
