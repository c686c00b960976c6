// Shared by the formats of 256 weights whose codes are bit fields.

/// Decodes the 16 bytes that open Q4_K and Q5_K, and returns the eight group scales.
///
///     half scale | half minimum | A[4] | B[4] | C[4]
///
/// The low six bits of A and B are the scales and minimums of groups 0 to 3. Groups 4 to 7 take
/// four bits from C (scales from the low nibble) and two from the top of A and B.
template <class Sink>
BITMILL_INLINE Field<8> decode_six_bit_header(const Strip& header, Sink& out) {
  const Words a = header.word[1];
  const Words b = header.word[2];
  const Words c = header.word[3];
  out.scale(low_half(header.word[0]));
  out.offset(high_half(header.word[0] ^ splat(float_sign)));
  out.minimums(0, bits(b, 0, 6));
  out.minimums(1, bits(c, 4, 4) | bits(b, 6, 2, 4));
  return {{bits(a, 0, 6), bits(c, 0, 4) | bits(a, 6, 2, 4)}};
}

inline void store_six_bit_header(const Grouped& rounded, std::byte* header) {
  const auto& scales = rounded.group_scales;
  const auto& minimums = rounded.group_minimums;
  write_half(header, rounded.scale);
  write_half(header + 2, -rounded.offset);
  for (std::size_t g = 0; g < 4; ++g) {
    header[4 + g] = static_cast<std::byte>(scales[g] | (scales[g + 4] >> 4 << 6));
    header[8 + g] = static_cast<std::byte>(minimums[g] | (minimums[g + 4] >> 4 << 6));
    header[12 + g] = static_cast<std::byte>((scales[g + 4] & 15) | (minimums[g + 4] << 4));
  }
}

/// Where 64 bytes hold 256 two-bit fields, each run of 32 bytes holds 128 weights, 32 to a pair of
/// bits. This is the first weight of a strip's pair.
constexpr std::size_t two_bit_position(std::size_t strip, std::size_t pair) {
  return 128 * (strip / 2) + 32 * pair + 16 * (strip % 2);
}

/// The scale of the group there, from sixteen signed bytes.
BITMILL_INLINE Words two_bit_scale(const Strip& scales, std::size_t strip, std::size_t pair) {
  return byte_as_pair(scales.word[strip / 2 * 2 + pair / 2] >> static_cast<int>(8 * (strip % 2)),
                      2 * (pair % 2));
}
