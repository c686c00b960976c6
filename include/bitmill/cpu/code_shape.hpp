// What the integer kernels need to know of a format, and the activations that go with it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "bitmill/formats/layout.hpp"

namespace bitmill::detail {

/// A step is four consecutive k: one 32-bit lane of codes.
inline constexpr std::size_t step_weights = 4;

inline constexpr int max_activation = 127;

/// A Layout less all that only decoding depends on. Formats of one shape share their microkernels.
///
/// A step adds two products to each of a lane's two 16-bit sums. A run is as many steps as those
/// sums surely survive; after it they are widened, and the group's scale is applied on the way.
struct CodeShape {
  std::size_t weights;
  std::size_t group;
  std::size_t run;  ///< In steps.
  bool signed_codes;
  bool has_zero;
  bool offset;
  bool float_groups;

  constexpr std::size_t steps() const { return weights / step_weights; }
  constexpr std::size_t runs() const { return steps() / run; }
  constexpr std::size_t groups() const { return group == 0 ? 0 : weights / group; }
  constexpr std::size_t minimums() const { return offset ? groups() : 0; }
};

/// Whether `steps` steps fit in 16 bits when no code lies further than `reach` from zero.
constexpr bool fits_16_bits(std::size_t steps, int reach) {
  return static_cast<int>(steps) * 2 * reach * max_activation <= INT16_MAX;
}

constexpr int reach_of(const Layout& layout) {
  return layout.codes == Codes::int8 ? 128 : (std::max)(layout.zero, layout.max_code - layout.zero);
}

constexpr CodeShape shape_of(const Layout& layout) {
  std::size_t run = (layout.group != 0 ? layout.group : layout.weights) / step_weights;
  while (run > 1 && !fits_16_bits(run, reach_of(layout))) run /= 2;
  return {layout.weights, layout.group,       run, layout.codes == Codes::int8, layout.zero != 0,
          layout.offset,  layout.float_groups};
}

/// One block of one row of X, rounded to 8 bits, with the sums that the weights' shape calls for.
template <CodeShape S>
struct ActivationBlock {
  static constexpr std::size_t start_count = S.has_zero ? S.runs() : 0;
  static constexpr std::size_t sum_count = !S.offset ? 0 : S.group == 0 ? 1 : S.groups() / 2;

  std::uint32_t words[S.steps() + start_count + sum_count];
  float scale;

  /// Four signed bytes.
  static constexpr std::size_t codes_at(std::size_t step) { return step; }

  /// Where a run's two 16-bit sums start: at -zero times the activations that each will meet. The
  /// sums may wrap on the way, but end as sums over (code - zero).
  static constexpr std::size_t start_at(std::size_t run) { return S.steps() + run; }

  /// For offsets. Without groups: the sum of the block, as a float. With them: 16-bit sums of
  /// groups, paired as (0, 2), (1, 3), (4, 6), (5, 7) and so on.
  static constexpr std::size_t sums_at(std::size_t pair) { return S.steps() + start_count + pair; }
};

}  // namespace bitmill::detail
