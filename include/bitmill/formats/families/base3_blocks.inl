// Shared by the formats whose bytes hold several trits, as a base-3 fraction that is rounded up to
// 256ths.

/// Less 128, so that signed comparisons order the bytes. Tripling keeps that bias.
BITMILL_INLINE Words centred(Words fractions) { return fractions ^ splat_byte(0x80); }

BITMILL_INLINE Words tripled(Words bytes) { return add_bytes(bytes, add_bytes(bytes, bytes)); }

/// Returns each centred fraction's leading digit, and moves the next one up.
BITMILL_INLINE Words take_digit(Words& fractions) {
  const Words past_one_third = greater_bytes(fractions, centred(splat_byte(85)));
  const Words past_two_thirds = greater_bytes(fractions, centred(splat_byte(170)));
  fractions = tripled(fractions);
  return sub_bytes(past_one_third & splat_byte(1), past_two_thirds);
}
