#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace bitmill::detail {

/// What a format's decoder hands out.
enum class Codes {
  biased,  ///< Bytes from 0 to `max_code` that stand for `code - zero`.
  int8,    ///< Signed bytes that use their whole range.
  e4m3,    ///< Bytes that are floats of that kind.
  nf4,     ///< Bytes below 16, which pick from nf4_levels.
  floats,  ///< None: the format is a kind of float, and its blocks hold one weight.
};

/// All that the kernels know of a format. Every block format is a case of
///
///     weight = scale * group_scale * (code - zero) + offset * group_minimum
///
/// with a float scale and offset a block, and an integer scale and minimum a group. Without groups
/// both integers are 1.
struct Layout {
  const char* name;     ///< After a std::string_view, nvcc 13 fails on the default of `rounded`.
  std::size_t weights;  ///< In a block.
  std::size_t bytes;    ///< In a block.
  Codes codes = Codes::biased;
  int max_code = 0;
  int zero = 0;
  std::size_t group = 0;  ///< Weights in a group, or 0.
  bool offset = false;
  /// The group scales are floats. Only without an offset, and with the groups in ascending order.
  bool float_groups = false;
  /// Where a byte packs consecutive weights: how many. Masking a word of such bytes gives weights
  /// that lie this far apart, and the codes are handed on in that order. Only without groups.
  std::size_t interleave = 1;
  /// X is rounded in parts of this many weights, each of which then counts as a block. Below
  /// `weights`, the policy must give its scale first and its strips in ascending order.
  std::size_t rounded = weights;
  /// For packing: it is the block's last two bytes, and not its first, that fill no word.
  bool ends_in_scale = false;

  constexpr bool has_integers() const { return codes == Codes::biased || codes == Codes::int8; }
};

/// The codes that lie these distances above `zero`, then those that lie as far below it.
template <std::size_t Count>
constexpr std::array<std::uint8_t, 2 * Count> around(int zero, const int (&distances)[Count]) {
  std::array<std::uint8_t, 2 * Count> codes{};
  for (std::size_t i = 0; i < Count; ++i) {
    codes[i] = static_cast<std::uint8_t>(zero + distances[i]);
    codes[Count + i] = static_cast<std::uint8_t>(zero - distances[i]);
  }
  return codes;
}

/// The weight whose code comes at `position`. Within each run of 4 * interleave weights, position
/// 4s + b holds weight interleave * b + s.
constexpr std::size_t weight_at(std::size_t position, std::size_t interleave) {
  const std::size_t within = position % (4 * interleave);
  return position - within + within % 4 * interleave + within / 4;
}

/// The inverse of weight_at.
constexpr std::size_t position_of(std::size_t k, std::size_t interleave) {
  const std::size_t within = k % (4 * interleave);
  return k - within + within % interleave * 4 + within / interleave;
}

}  // namespace bitmill::detail
