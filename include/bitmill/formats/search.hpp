// The search for a block's scales and codes, for every format whose policy has `store`.
//
// Each group is first fitted as if its scale and offset were floats. The largest of those set the
// block's halves. Each group then tries the integers near its fit, by the error that they really
// leave, and the halves are corrected for the integers that were chosen.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "bitmill/formats/search_group.hpp"
#include "bitmill/formats/search_units.hpp"

namespace BITMILL_DETAIL {

template <Format F>
using BlockValues = std::array<float, layout_of<F>.weights>;

/// The greatest of the values' magnitude_bits.
template <std::size_t Count>
std::uint32_t largest_bits(const std::array<float, Count>& values) {
  std::int32_t largest = 0;  // SSE2 compares only signed integers
  for (const float value : values)
    largest = (std::max)(largest, static_cast<std::int32_t>(magnitude_bits(value)));
  return static_cast<std::uint32_t>(largest);
}

namespace search {

template <Format F>
concept ScaledByExponent = requires {
  scalar::Policy<F>::exponents;
};

/// The greatest magnitude of a group's scale, and of its offset.
template <Format F>
constexpr float greatest_scale() {
  if constexpr (ScaledByExponent<F>) {
    return power_of_two(scalar::Policy<F>::exponents.greatest);
  } else if constexpr (layout_of<F>.group != 0) {
    constexpr float multiple = outermost(scalar::Policy<F>::group_scales);
    return greatest_half * (std::max)(multiple, -multiple);
  } else {
    return greatest_half;
  }
}

/// The greatest magnitude that a block holds with either sign.
template <Format F>
constexpr float greatest_weight() {
  return greatest_scale<F>() * (layout_of<F>.offset ? 1 : -Levels<F>::least);
}

/// The importance of a block's columns, as fractions of the greatest. None is quite zero, so that
/// weights of no importance are still fitted where that costs the others nothing.
template <std::size_t Count>
std::array<float, Count> relative_importance(const std::byte* importance) {
  auto out = read<std::array<float, Count>>(importance);
  const double greatest = std::bit_cast<float>(largest_bits(out));
  const double inverse = greatest > 0 ? 1 / greatest : 0;
  for (float& value : out) value = static_cast<float>(value * inverse + 0x1p-30);
  return out;
}

/// In place of importance: the same for all, except in Q6_K. That holds output layers, where large
/// weights meet large activations, and it can spare the three percent of error that this costs.
template <Format F>
BlockValues<F> assumed_importance(const BlockValues<F>& x) {
  BlockValues<F> out;
  out.fill(1);
  if constexpr (F == Format::Q6_K) {
    constexpr std::size_t size = Group<F>::size;
    for (std::size_t first = 0; first < x.size(); first += size) {
      float squares = 0;
      for (std::size_t i = 0; i < size; ++i) squares += x[first + i] * x[first + i];
      const float inverse = reciprocal(squares / size);
      for (std::size_t i = 0; i < size; ++i)
        out[first + i] += x[first + i] * x[first + i] * inverse;
    }
  }
  return out;
}

/// A block whose scale, and offset if it has one, are halves.
template <Format F>
class BlockSearch {
 public:
  /// `x` must outlive the search.
  BlockSearch(const BlockValues<F>& x, const BlockValues<F>& importance, bool weighted)
      : sweeps_(sweeps_for(layout, weighted)), weighted_(weighted) {
    for (std::size_t g = 0; g < count; ++g)
      groups_[g].load(&x[g * size], &importance[g * size], weighted);
  }

  auto run() const {
    Fits fits;
    for (std::size_t g = 0; g < count; ++g) fits[g] = groups_[g].fit(sweeps_, widest);
    if constexpr (count == 1) {
      const Choice choice = choose(fits);
      Rounded<size> out{choice.units.scale() * choice.multiples[0].scale,
                        choice.units.offset() * choice.multiples[0].offset};
      groups_[0].write_codes(out.scale, out.offset, out.codes.data());
      return out;
    } else {
      return grouped(choose_side(fits));
    }
  }

 private:
  static constexpr Layout layout = layout_of<F>;
  static constexpr std::size_t size = Group<F>::size, count = layout.weights / size;
  static constexpr float limit = greatest_scale<F>();
  static constexpr Limits widest{{layout.offset ? 0 : -limit, limit}, {-limit, limit}};

  using Fits = std::array<Fit<float>, count>;

  struct Choice {
    Units<F> units;
    Fits multiples;
    double error;
  };

  static Choice better(const Choice& a, const Choice& b) { return b.error < a.error ? b : a; }

  /// Minimums have no sign, so the offsets of all groups lie on one side of zero. Where the groups
  /// disagree, both sides are tried.
  Choice choose_side(const Fits& fits) const {
    const auto on_side = [&](Interval offsets) {
      const Limits limits{widest.scales, offsets};
      return choose_reach(confined(fits, limits), limits);
    };
    const auto [least, greatest] = std::minmax_element(
        fits.begin(), fits.end(), [](const auto& a, const auto& b) { return a.offset < b.offset; });
    if (greatest->offset <= 0) return on_side({-limit, 0});
    if (least->offset >= 0) return on_side({0, limit});
    return better(on_side({-limit, 0}), on_side({0, limit}));
  }

  /// The largest fits set the units. If theirs are groups of little importance, it may be better to
  /// clip those, and leave the others finer units.
  Choice choose_reach(const Fits& fits, const Limits& limits) const {
    const Choice whole = choose(fits);
    if (!weighted_ || !units_are_coarse(fits, whole)) return whole;
    const auto narrowed = [&](Interval within, float Fit<float>::*member, const auto& cost_of) {
      std::array<float, count> magnitudes, costs;
      for (std::size_t g = 0; g < count; ++g) {
        magnitudes[g] = std::abs(fits[g].*member);
        costs[g] = cost_of(g);
      }
      constexpr float steps = outermost(scalar::Policy<F>::group_scales);
      const float rounding = std::accumulate(costs.begin(), costs.end(), 0.0F) / 12 / steps / steps;
      const float reach = worthwhile_reach(magnitudes, costs, rounding);
      return Interval{(std::max)(within.least, -reach), (std::min)(within.greatest, reach)};
    };
    const Limits narrow{
        narrowed(limits.scales, &Fit<float>::scale, [&](auto g) { return fits[g].stiffness; }),
        narrowed(limits.offsets, &Fit<float>::offset,
                 [&](auto g) { return groups_[g].total_importance(); })};
    if (std::all_of(fits.begin(), fits.end(), [&](const auto& fit) { return narrow.admit(fit); }))
      return whole;
    return better(whole, choose(confined(fits, narrow)));
  }

  /// Whether the units add a fair share to the error that rounding leaves anyway, which is a
  /// twelfth of each step's square. If not, clipping would spoil weights for no gain worth having.
  bool units_are_coarse(const Fits& fits, const Choice& choice) const {
    double added = choice.error, rounding = 0;
    for (std::size_t g = 0; g < count; ++g) {
      const double step = fits[g].scale * Levels<F>::outer_gap;
      added -= fits[g].error;
      rounding += groups_[g].total_importance() * step * step / 12;
    }
    return added > rounding / 16;
  }

  /// Fits again the groups that lie outside the limits.
  Fits confined(Fits fits, const Limits& limits) const {
    for (std::size_t g = 0; g < count; ++g) {
      if (!limits.admit(fits[g])) fits[g] = groups_[g].fit(sweeps_, limits);
    }
    return fits;
  }

  Choice choose(Fits fits) const {
    const float offset_unit = Units<F>::offset_unit(fits);
    if constexpr (layout.offset) {
      for (std::size_t g = 0; g < count; ++g) fits[g] = on_grid(groups_[g], fits[g], offset_unit);
    }
    Choice choice{Units<F>(fits, offset_unit), {}, 0};
    for (std::size_t g = 0; g < count; ++g) {
      choice.multiples[g] = choice.units.multiples(groups_[g], fits[g]);
      choice.error += choice.multiples[g].error;
    }
    return choice;
  }

  /// In a narrow group far from zero, the offsets that can be stored lie many levels apart. Its
  /// scale must then suit one of those, and not the offset that it would like.
  Fit<float> on_grid(const Group<F>& group, const Fit<float>& fit, float unit) const {
    const float place = fit.offset * reciprocal(unit);
    if (std::abs((place - std::round(place)) * unit) <= fit.scale / 4) return fit;
    const auto at = [&](float multiple) {
      const float offset = unit * Units<F>::storable(multiple);
      return group.fit(sweeps_, {widest.scales, {offset, offset}});
    };
    const Fit<float> down = at(std::floor(place)), up = at(std::ceil(place));
    return up.error < down.error ? up : down;
  }

  Grouped grouped(Choice choice) const {
    if (sweeps_.polish) choice.units.correct(groups_, choice.multiples);
    Grouped out;
    out.scale = choice.units.scale();
    out.offset = choice.units.offset();
    for (std::size_t g = 0; g < count; ++g) {
      const Fit<float>& times = choice.multiples[g];
      out.group_scales[g] = static_cast<int>(times.scale);
      out.group_minimums[g] = static_cast<int>(times.offset);
      groups_[g].write_codes(out.scale * times.scale, out.offset * times.offset,
                             &out.codes[g * size]);
    }
    return out;
  }

  std::array<Group<F>, count> groups_;
  Sweeps sweeps_;
  bool weighted_;
};

/// A block whose scale is a power of two: the least that clips nothing, or one of the three below.
/// Where there are outliers of little importance, the four that suit the rest are tried too.
template <Format F>
Shifted fit_exponent(BlockValues<F> x, const BlockValues<F>& importance, bool weighted) {
  constexpr Bounds exponents = scalar::Policy<F>::exponents;
  constexpr std::array<float, 4> scales{1, 2, 4, 8};
  const auto first_of_four = [](float peak) {
    return exponent_of(peak) - exponent_of(Levels<F>::greatest) + 1 - 3;
  };
  const int first = std::clamp(first_of_four(std::bit_cast<float>(largest_bits(x))),
                               exponents.least, exponents.greatest - 3);
  // In units of the first scale, squares stay within a float's range. Its inverse may not.
  const float factors[2] = {power_of_two(-first / 2), power_of_two(-first + first / 2)};
  for (const float factor : factors) {
    for (float& value : x) value *= factor;
  }

  Group<F> group;
  group.load(x.data(), importance.data(), weighted);
  Best best;
  const auto try_from = [&](int shift) {
    for (std::size_t i = 0; i < scales.size(); i += width) {
      const Lanes scale = read<Lanes>(&scales[i]) * power_of_two(shift);
      best.consider(Fit<Lanes>{scale, Lanes{}, group.measure(scale, Lanes{}).rr});
    }
  };
  try_from(0);
  const int lower = first_of_four((std::max)(-group.core().least, group.core().greatest));
  if (lower < 0) try_from((std::max)({lower, exponents.least - first, -64}));
  const float scale = best.winner().scale;
  Shifted out{first + exponent_of(scale)};
  group.write_codes(scale, 0, out.codes.data());
  return out;
}

/// Writes one block of finite values that are in range. `importance` is null, or holds a float for
/// each.
template <Format F>
void encode(const BlockValues<F>& x, const std::byte* importance, std::byte* block) {
  const auto relative =
      importance ? relative_importance<layout_of<F>.weights>(importance) : assumed_importance<F>(x);
  if constexpr (ScaledByExponent<F>) {
    scalar::Policy<F>::store(fit_exponent<F>(x, relative, importance != nullptr), block);
  } else {
    scalar::Policy<F>::store(BlockSearch<F>(x, relative, importance != nullptr).run(), block);
  }
}

}  // namespace search
}  // namespace BITMILL_DETAIL
