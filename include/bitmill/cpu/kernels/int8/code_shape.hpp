// What the integer kernels need to know of a format, and the activations that go with it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "bitmill/cpu/kernels/outliers.hpp"
#include "bitmill/formats/layout.hpp"
#include "bitmill/formats/rounding.hpp"

namespace bitmill::detail {

/// A quad is four consecutive k: one 32-bit lane of codes.
inline constexpr std::size_t quad_weights = 4;

/// How an instruction set adds up the products of a quad.
enum class Dots {
  pairs,           ///< Two to each of a lane's two 16-bit sums.
  unsigned_quads,  ///< All four to a 32-bit sum, with unsigned codes.
  signed_quads,    ///< The same with signed ones.
  shorts,          ///< Widened to 16 bits, and two at a time to a 32-bit sum.
};

enum class Narrow {
  never,
  mostly,  ///< Unless a block of X says that it may overflow.
  always,
};

/// A Layout less all that only decoding depends on. Formats of one shape share their microkernels.
///
/// A run is as many quads of a group as the sums surely survive. After it they go into the block's
/// total, and the group's scale is applied on the way. Few activations are as large as that allows
/// for, so where a group takes several runs, a block of X that cannot overflow them gets runs
/// twice as long.
///
/// Where every `group_scale * (code - zero) + folded_zero` fits in a byte, a panel may hold those
/// bytes in place of the codes. It "folds" the scales in, and a whole block is then one run.
///
/// With `unsigned_quads`, one instruction scales a group's sum and adds it if the sum is "narrow",
/// which is to fit in 16 bits. Otherwise that takes three.
struct CodeShape {
  std::size_t weights;
  std::size_t group;
  std::size_t run;  ///< In quads.
  Dots dots;
  bool signed_codes;
  bool has_zero;
  bool offset;
  bool float_groups;
  Narrow narrow = Narrow::never;
  bool folds = false;
  std::uint8_t folded_zero = 0;

  constexpr std::size_t quads() const { return weights / quad_weights; }
  constexpr std::size_t runs() const { return quads() / run; }
  constexpr std::size_t groups() const { return group == 0 ? 0 : weights / group; }
  constexpr std::size_t minimums() const { return offset ? groups() : 0; }
  constexpr bool has_long_runs() const { return !signed_codes && run * quad_weights < group; }
  constexpr bool watches_overflow() const { return has_long_runs() || narrow == Narrow::mostly; }
};

/// Whether `quads` quads fit in 16 bits when no code lies further than `reach` from zero.
constexpr bool fits_16_bits(std::size_t quads, int reach) {
  return static_cast<int>(quads) * 2 * reach * max_activation <= INT16_MAX;
}

constexpr int reach_of(const Layout& layout) {
  return layout.codes == Codes::int8 ? 128 : (std::max)(layout.zero, layout.max_code - layout.zero);
}

/// Where codes must be unsigned, the kernels add 128 to signed ones.
constexpr int zero_of(const Layout& layout, Dots dots) {
  return layout.codes == Codes::int8 && dots == Dots::unsigned_quads ? 128 : layout.zero;
}

constexpr Narrow narrow_of(const Layout& layout, Dots dots) {
  if (dots != Dots::unsigned_quads || layout.group == 0 || layout.float_groups)
    return Narrow::never;
  const int largest_sum = static_cast<int>(layout.group) * reach_of(layout) * max_activation;
  if (largest_sum <= INT16_MAX) return Narrow::always;
  // Activations are seldom half as large as they can be. Where no code is negative, only those of
  // one sign count.
  return largest_sum / (layout.zero == 0 ? 4 : 2) <= INT16_MAX ? Narrow::mostly : Narrow::never;
}

constexpr CodeShape shape_of(const Layout& layout, Dots dots) {
  std::size_t run = (layout.group != 0 ? layout.group : layout.rounded) / quad_weights;
  while (dots == Dots::pairs && run > 1 && !fits_16_bits(run, reach_of(layout))) run /= 2;
  return {layout.rounded,
          layout.group,
          run,
          dots,
          layout.codes == Codes::int8,
          zero_of(layout, dots) != 0,
          layout.offset,
          layout.float_groups,
          narrow_of(layout, dots)};
}

constexpr CodeShape folded_if_it_fits(CodeShape shape, const Layout& layout, Bounds scales) {
  const int low = -layout.zero, high = layout.max_code - layout.zero;
  const auto [least, most] = std::minmax(
      {low * scales.least, low * scales.greatest, high * scales.least, high * scales.greatest});
  shape.folds = layout.codes == Codes::biased && most - least <= UINT8_MAX;
  if (shape.folds) shape.folded_zero = static_cast<std::uint8_t>(-least);
  return shape;
}

/// One block of one row of X, rounded to 8 bits, with the sums that the weights' shape calls for.
template <CodeShape S>
struct ActivationBlock {
  static constexpr std::size_t start_count = !S.has_zero         ? 0
                                             : S.has_long_runs() ? S.runs() * 3 / 2
                                                                 : S.runs() + S.folds;
  static constexpr std::size_t sum_count = !S.offset ? 0 : S.group == 0 ? 1 : S.groups() / 2;

  /// The codes, four signed bytes a word, and then what the other members find. For Dots::shorts
  /// they are each quad's even codes as 16-bit integers, and then each quad's odd ones.
  std::uint32_t words[(S.dots == Dots::shorts ? 2 : 1) * S.quads() + start_count + sum_count +
                      S.watches_overflow()];
  float scale;

  /// Where a run's sums start: at -zero times the activations that each will meet. The
  /// sums may wrap on the way, but end as sums over (code - zero).
  template <std::size_t Run>
  static constexpr std::size_t start_at(std::size_t run) {
    return S.quads() + (Run == S.run ? 0 : S.runs()) + run;
  }

  /// For offsets. Without groups: the sum of the block, as a float. With them: 16-bit sums of
  /// groups, paired as (0, 2), (1, 3), (4, 6), (5, 7) and so on.
  static constexpr std::size_t sums_at(std::size_t pair) { return S.quads() + start_count + pair; }

  /// Not zero where a long run or a narrow sum might overflow.
  static constexpr std::size_t may_overflow_at() { return sums_at(sum_count); }
};

}  // namespace bitmill::detail
