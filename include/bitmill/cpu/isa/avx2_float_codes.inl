// FP8 and NF4 as floats, whose bytes are looked up one by one and then interleaved. Nothing
// crosses the halves of a vector, because that is slow on AMD.

/// Byte `index` of the word that `word_of` gives for each of 16 nibbles.
template <class WordOf>
constexpr std::array<std::uint8_t, 16> byte_table(std::size_t index, WordOf word_of) {
  std::array<std::uint8_t, 16> table{};
  for (std::uint32_t nibble = 0; nibble < 16; ++nibble)
    table[nibble] = static_cast<std::uint8_t>(word_of(nibble) >> 8 * index);
  return table;
}

BITMILL_INLINE Words reorder_bytes(Words a, __m128i order) {
  return {_mm256_shuffle_epi8(a.v, _mm256_set_m128i(order, order))};
}

constexpr std::uint32_t nf4_bits(std::uint32_t code) {
  return std::bit_cast<std::uint32_t>(nf4_levels[code]);
}
inline constexpr std::array nf4_bytes{byte_table(0, nf4_bits), byte_table(1, nf4_bits),
                                      byte_table(2, nf4_bits), byte_table(3, nf4_bits)};

BITMILL_INLINE void widen_nf4(Words codes, Floats* four) {
  const Words by_place =
      reorder_bytes(codes, _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  __m256i bytes[4];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; ++i) bytes[i] = translate(by_place, nf4_bytes[i]).v;
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; i += 2) {
    const __m256i low = i == 0 ? _mm256_unpacklo_epi8(bytes[0], bytes[1])
                               : _mm256_unpackhi_epi8(bytes[0], bytes[1]);
    const __m256i high = i == 0 ? _mm256_unpacklo_epi8(bytes[2], bytes[3])
                                : _mm256_unpackhi_epi8(bytes[2], bytes[3]);
    four[i] = as_floats({_mm256_unpacklo_epi16(low, high)});
    four[i + 1] = as_floats({_mm256_unpackhi_epi16(low, high)});
  }
}

/// The bfloat16 of an E4M3 code over e4m3_per_half, as if every code were a normal number.
constexpr std::uint32_t e4m3_as_normal(std::uint32_t code) {
  return (code & 0x80) << 8 | 0x3800 | (code & 0x7F) << 4;
}
constexpr std::uint32_t e4m3_of_high_nibble(std::uint32_t nibble) {
  return e4m3_as_normal(nibble << 4);
}

/// The bits which that gets wrong, by the magnitude plus one: first the NaN, then the subnormals.
constexpr std::uint32_t e4m3_correction(std::uint32_t next) {
  if (next == 0) return 0x7FC0 ^ e4m3_as_normal(0x7F);
  const float subnormal = static_cast<float>(next - 1) / 512 / e4m3_per_half;
  return next > 8 ? 0 : std::bit_cast<std::uint32_t>(subnormal) >> 16 ^ e4m3_as_normal(next - 1);
}
inline constexpr auto e4m3_high_bytes = byte_table(1, e4m3_of_high_nibble);
inline constexpr std::array e4m3_corrections{byte_table(0, e4m3_correction),
                                             byte_table(1, e4m3_correction)};

BITMILL_INLINE void widen_e4m3(Words codes, Floats* four) {
  const Words paired =
      reorder_bytes(codes, _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  // From 16 on, this has its top bit set, which looks up a zero.
  const Words next{_mm256_adds_epu8((add_bytes(paired, splat(0x01010101U)) & splat(0x7F7F7F7FU)).v,
                                    splat(0x70707070U).v)};
  const Words low = ((paired << 4) & splat(0xF0F0F0F0U)) ^ translate(next, e4m3_corrections[0]);
  const Words high = translate((paired >> 4) & splat(0x0F0F0F0FU), e4m3_high_bytes) ^
                     translate(next, e4m3_corrections[1]);
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4; i += 2) {
    const Words two{i == 0 ? _mm256_unpacklo_epi8(low.v, high.v)
                           : _mm256_unpackhi_epi8(low.v, high.v)};
    four[i] = as_floats(two << 16);
    four[i + 1] = as_floats(two & splat(0xFFFF0000U));
  }
}
