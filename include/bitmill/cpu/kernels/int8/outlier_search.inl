// Finding the outliers of a block. See ../outliers.hpp.

/// For a block of at most so many non-zero `values`, whose codes' magnitudes have this sum. A code
/// c is too large where c * (values - 1) > ratio * (sum - c).
constexpr bool may_hold_outliers(std::uint64_t sum, std::uint64_t values) {
  return sum != 0 && outlier_ratio * sum < max_activation * (values - 1 + outlier_ratio);
}

/// The rule. `block` has been rounded whole, with this `scale`, and offers
///
///     code_sum()          the sum of the magnitudes of its codes
///     count_above(bits)   how many of its values have a magnitude with higher bits
///     round_within(bits)  rounds it anew with zeros for those values, and returns the scale
///
/// Returns the bits above which its values are outliers, or float_infinity where none is. The sums
/// are integers, so every instruction set finds the same.
template <class Block>
BITMILL_INLINE std::uint32_t find_outliers(Block& block, std::size_t cols, float& scale) {
  std::uint32_t limit = float_infinity;
  std::size_t apart = 0, nonzeros = 0;
  for (int level = 0; level < outlier_levels; ++level) {
    const std::uint64_t sum = block.code_sum();
    if (!may_hold_outliers(sum, cols - apart)) break;
    if (level == 0) nonzeros = block.count_above(0);
    if (!may_hold_outliers(sum, nonzeros - apart)) break;

    const float code = static_cast<float>(outlier_ratio * sum) /
                       static_cast<float>(nonzeros - apart - 1 + outlier_ratio);
    float bar = scale * (std::max)(code, 1.0F);
    std::size_t above = 0;
    while ((above = block.count_above(magnitude_bits(bar))) > room_for_outliers(cols)) bar *= 1.25F;
    if (above <= apart) break;
    apart = above;
    limit = magnitude_bits(bar);
    scale = block.round_within(limit);
  }
  return limit;
}

// The passes that blocks are made of. They are plain loops of a fixed length, which compilers
// vectorize.

template <std::size_t Count>
BITMILL_INLINE std::uint32_t sum_code_magnitudes(const std::uint32_t* codes) {
  const auto* const bytes = reinterpret_cast<const unsigned char*>(codes);
  int sum = 0;
  for (std::size_t i = 0; i < Count; ++i) {
    const int biased = static_cast<unsigned char>(bytes[i] ^ 0x80U);
    sum += biased > 128 ? biased - 128 : 128 - biased;
  }
  return static_cast<std::uint32_t>(sum);
}

/// All ones where the magnitude of float `i` has higher bits than `limit`.
BITMILL_INLINE std::uint32_t mask_above(const std::byte* x, std::size_t i, std::uint32_t limit) {
  const auto magnitude = read<std::int32_t>(x + i * sizeof(float)) & INT32_MAX;
  return magnitude > static_cast<std::int32_t>(limit) ? ~0U : 0U;
}

template <std::size_t Count>
BITMILL_INLINE std::uint32_t count_magnitudes_above(const std::byte* x, std::uint32_t limit) {
  std::uint32_t count = 0;
  for (std::size_t i = 0; i < Count; ++i) count -= mask_above(x, i, limit);
  return count;
}

/// The bits of the floats, with zeros for those above the limit.
template <std::size_t Count>
BITMILL_INLINE std::array<std::uint32_t, Count> kept_within(const std::byte* x,
                                                            std::uint32_t limit) {
  std::array<std::uint32_t, Count> kept;
  for (std::size_t i = 0; i < Count; ++i)
    kept[i] = read<std::uint32_t>(x + i * sizeof(float)) & ~mask_above(x, i, limit);
  return kept;
}

/// Of the 32 floats from column `first_col` on.
BITMILL_INLINE void list_outliers(const std::byte* x, std::size_t first_col, std::uint32_t limit,
                                  TokenOutliers& list) {
  std::uint32_t found = 0;
  for (std::size_t i = 0; i < single_bits.size(); ++i)
    found |= single_bits[i] & mask_above(x, i, limit);
  for (; found != 0; found &= found - 1) {
    const auto i = static_cast<std::size_t>(std::countr_zero(found));
    list.add({static_cast<std::uint32_t>(first_col + i), read<float>(x + i * sizeof(float))});
  }
}
