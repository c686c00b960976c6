// Dot products of signed codes where bytes multiply only in saturating pairs.
//
// Full-range codes would saturate those, so both sides are widened to 16 bits instead. X is widened
// once, when it is rounded. A code stays in the high byte of its half, which takes one operation
// for each vector, and makes the sums 256 times too large. The instruction set defines
//
//   raise_low_bytes(a)     each 16-bit half, shifted left by 8
//   multiply_ints(a, b)    wrapping
//
// and its widen_pairs takes any 16-bit integers.

/// The operations of pair_dots.inl, for the blocks of one shape.
template <CodeShape S>
struct ShortDot {
  static_assert(S.run * quad_weights * 128 * 256 * max_activation <= INT32_MAX);

  template <bool SignedCodes, std::size_t Vectors, class Vector>
  static BITMILL_INLINE Vector add(Vector sums, Vector codes, const std::uint32_t* x,
                                   std::size_t quad) {
    const std::uint32_t* const even = x + ActivationBlock<S>::widened_at + quad;
    sums = pinned(sums + widen_pairs(raise_low_bytes(codes), splat(even[0])));
    return pinned(sums + widen_pairs(codes & splat(0xFF00FF00U), splat(even[S.quads()])));
  }

  static BITMILL_INLINE auto total(auto sums) { return shift_right_signed(sums, 8); }

  static BITMILL_INLINE auto add_scaled(auto before, auto sums, auto scale) {
    return pinned(before + multiply_ints(total(sums), shift_right_signed(scale, 16)));
  }
};
