// Dot products of signed codes where bytes multiply only in saturating pairs.
//
// Full-range codes would saturate those, so both sides are widened to 16 bits instead. X is widened
// a pass at a time, in the stage. A code stays in the high byte of its half, which takes one
// operation for each vector, and makes the sums 256 times too large. The instruction set defines
//
//   raise_low_bytes(a)             each 16-bit half, shifted left by 8
//   multiply_ints(a, b)            wrapping
//   widen_bytes(from, even, odd)   the even and the odd of 32 signed bytes, as 16-bit integers
//
// and its widen_pairs takes any 16-bit integers.

/// The operations of pair_dots.inl, for the blocks of one shape.
template <CodeShape S>
struct ShortDot {
  static_assert(S.run * quad_weights * 128 * 256 * max_activation <= INT32_MAX);

  template <bool SignedCodes, std::size_t Vectors, class Vector>
  static BITMILL_INLINE Vector add(Vector sums, Vector codes, const std::uint32_t* x,
                                   std::size_t quad) {
    sums = pinned(sums + widen_pairs(raise_low_bytes(codes), splat(x[quad])));
    return pinned(sums + widen_pairs(codes & splat(0xFF00FF00U), splat(x[S.quads() + quad])));
  }

  static BITMILL_INLINE auto total(auto sums) { return shift_right_signed(sums, 8); }

  static BITMILL_INLINE auto add_scaled(auto before, auto sums, auto scale) {
    return pinned(before + multiply_ints(total(sums), shift_right_signed(scale, 16)));
  }
};

/// Copies blocks of X from the shape `From`, in which they were rounded, to the shape `To`.
template <CodeShape From, CodeShape To>
void widen_blocks(const std::byte* token, std::size_t cols, std::byte* stage) {
  static_assert(sizeof(ActivationBlock<From>) == From.weights + sizeof(float), "it copies no sums");
  constexpr std::size_t quads = From.quads();
  const auto* from = reinterpret_cast<const ActivationBlock<From>*>(token);
  auto* to = reinterpret_cast<ActivationBlock<To>*>(stage);
  for (std::size_t k = 0; k < cols; k += From.weights, ++from, ++to) {
    BITMILL_UNROLL
    for (std::size_t quad = 0; quad < quads; quad += 8)
      widen_bytes(from->words + quad, to->words + quad, to->words + quads + quad);
    to->scale = from->scale;
  }
}
