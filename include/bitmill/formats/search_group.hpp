// Fitting `scale * level + offset` to a group of weights, by the least weighted squared error.
// Each lane tries a candidate of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numbers>
#include <numeric>

#include "bitmill/formats/search_levels.hpp"

namespace BITMILL_DETAIL::search {

template <class Number>
struct Fit {
  Number scale{};
  Number offset{};
  Number error{};
  Number stiffness{};  ///< A change of scale adds its square, times this, to the error.
};

/// The best that each lane has seen.
class Best {
 public:
  BITMILL_INLINE void consider(const Fit<Lanes>& fit) {
    const auto better = fit.error < lanes_.error;
    lanes_ = {better ? fit.scale : lanes_.scale, better ? fit.offset : lanes_.offset,
              better ? fit.error : lanes_.error, better ? fit.stiffness : lanes_.stiffness};
  }

  const Fit<Lanes>& lanes() const { return lanes_; }

  Fit<float> winner() const {
    const auto errors = to_array(lanes_.error);
    std::size_t lane = 0;
    for (std::size_t i = 1; i < width; ++i) lane = errors[i] < errors[lane] ? i : lane;
    return {to_array(lanes_.scale)[lane], to_array(lanes_.offset)[lane], errors[lane],
            to_array(lanes_.stiffness)[lane]};
  }

 private:
  Fit<Lanes> lanes_{.error = splat((std::numeric_limits<float>::max)())};
};

/// The weighted sums that correct a fit by least squares: of its levels `q`, its residuals `r` and
/// their products. Sums of the weights themselves, in place of `r`, would cancel to noise.
struct Sums {
  Lanes count{}, q{}, r{}, qq{}, qr{}, rr{};

  BITMILL_INLINE void add(Lanes importance, Lanes level, Lanes residual) {
    const Lanes weighted_level = importance * level;
    const Lanes weighted_residual = importance * residual;
    count += importance;
    q += weighted_level;
    r += weighted_residual;
    qq += weighted_level * level;
    qr += weighted_residual * level;
    rr += weighted_residual * residual;
  }

  /// Adds a group whose scale and offset are these multiples of the ones to be corrected.
  void add(const Sums& group, float scales, float offsets) {
    count += offsets * offsets * group.count;
    q += scales * offsets * group.q;
    r += offsets * group.r;
    qq += scales * scales * group.qq;
    qr += scales * group.qr;
    rr += group.rr;
  }

  /// Of the scale alone.
  BITMILL_INLINE Lanes best_change() const { return quotient(qr, qq); }
  BITMILL_INLINE Lanes error_after(Lanes change) const {
    return rr - change * (2.0F * qr - change * qq);
  }

  /// The change of offset that goes with the best change of scale.
  BITMILL_INLINE Lanes best_shift() const {
    // The margin outweighs rounding errors where one code has nearly all the importance.
    return quotient(r * qq - qr * q, qq * count * 1.0001F - q * q);
  }

  /// The same sums after the offset has moved.
  BITMILL_INLINE Sums shifted(Lanes shift) const {
    const Lanes moved = r - shift * count;
    return {count, q, moved, qq, qr - shift * q, rr - shift * (r + moved)};
  }
};

/// What a format can store for a group.
struct Limits {
  Interval scales;
  Interval offsets;

  bool admit(const Fit<float>& fit) const {
    return scales.contains(fit.scale) && offsets.contains(fit.offset);
  }
};

/// How far from zero evenly spaced levels should reach, to hold values whose squared errors have
/// these costs. Values beyond the reach are clipped, and rounding the others costs `rounding` times
/// its square. This is the greatest value, unless it pays to stop well short of that.
template <std::size_t Count>
float worthwhile_reach(const std::array<float, Count>& values,
                       const std::array<float, Count>& costs, float rounding) {
  // The total cost is convex, and this is a step of Newton's method towards its least.
  const auto improved = [&](float reach) {
    float moment = 0, cost = rounding;
    for (std::size_t i = 0; i < Count; ++i) {
      const float clipped = values[i] > reach ? costs[i] : 0;
      moment += clipped * values[i];
      cost += clipped;
    }
    return moment * reciprocal(cost);
  };
  const float greatest = *std::max_element(values.begin(), values.end());
  float reach = improved(0.6F * greatest);
  if (reach >= 0.6F * greatest) return greatest;
  // The first step ends below the best reach, and each further one clips fewer values.
  for (std::size_t step = 0; step < Count; ++step) {
    const float next = improved(reach);
    if (next <= reach) break;
    reach = next;
  }
  return reach;
}

/// Where to put a group's outermost weight: so many places, evenly spaced. They count in gaps
/// between levels, outwards from the outermost level, so that the weight is clipped above zero.
struct Sweep {
  std::size_t count;
  float from;
  float to;

  Lanes at(Lanes index) const {
    return from + index * ((to - from) / (static_cast<float>(count) - 1));
  }
};

/// The sweeps at the least level and at the greatest. With an offset, every pair is tried.
struct Sweeps {
  Sweep low;
  Sweep high;
  /// Whether to correct each lane's best once more, and at the end the block's halves.
  bool polish = true;
};

/// Few levels gain from clipping, and many from a lucky fit further in. Importance makes the error
/// rougher, most of all with eight levels. Twice the places take at most a percent or so off it.
constexpr Sweeps sweeps_for(const Layout& layout, bool weighted) {
  if (layout.codes == Codes::int8) return {{8, -1, 1}, {8, -1, 1}};
  if (layout.offset) {
    if (layout.max_code == 3) return {{4, -0.3F, 0.9F}, {4, -0.7F, 0.8F}};
    return {{4, -0.6F, 0.6F}, {8, layout.max_code == 15 ? -1.2F : -1.6F, 0.9F}};
  }
  switch (layout.max_code) {
    case 7:
      return weighted ? Sweeps{{20, -1.4F, 1.4F}, {8, -0.6F, 1}}
                      : Sweeps{{4, -0.8F, 0.7F}, {}, false};
    case 15: return {{16, -2, 1.5F}, {4, -0.8F, 0.6F}};
    case 31: return {{16, -3.5F, 1.2F}, {4, -0.8F, 0.6F}};
    default: return {{16, -6, 0.5F}, {}, false};
  }
}

/// Weights that share a scale, with their importance.
template <Format F>
class Group {
 public:
  static constexpr Layout layout = layout_of<F>;
  static constexpr std::size_t size = layout.group != 0 ? layout.group : layout.weights;

  /// `x` must outlive the group. Unless it is `weighted`, no weight counts as an outlier.
  void load(const float* x, const float* importance, bool weighted) {
    Interval range{x[0], x[0]};
    float weightiest = 0, total = 0;
    for (std::size_t i = 0; i < size; ++i) {
      x_[i] = splat(x[i]);
      importance_[i] = splat(importance[i]);
      weightiest = (std::max)(weightiest, importance[i]);
      total += importance[i];
      range = {(std::min)(range.least, x[i]), (std::max)(range.greatest, x[i])};
    }
    range_ = range;
    weightiest_ = weightiest;
    total_importance_ = total;
    weights_ = x;
    core_ = weighted ? find_core(read<Values>(x), read<Values>(importance)) : range;
  }

  /// The range of the weights, without outliers whose importance does not pay for coarser levels.
  Interval core() const { return core_; }
  float total_importance() const { return total_importance_; }

  /// With each weight at its nearest level. What the caller does not use is not computed.
  BITMILL_INLINE Sums measure(Lanes scale, Lanes offset) const {
    const Lanes inverse = quotient(splat(1), scale);
    Sums sums;
    for (std::size_t i = 0; i < size; ++i) {
      const Lanes x = layout.offset ? x_[i] - offset : x_[i];
      const Lanes level = levels_.nearest(x * inverse);
      sums.add(importance_[i], level, x - scale * level);
    }
    return sums;
  }

  /// Writes the code of each weight's nearest level.
  void write_codes(float scale, float offset, int* codes) const {
    const Lanes inverse = quotient(splat(1), splat(scale));
    for (std::size_t i = 0; i < size; i += width)
      levels_.write_codes((read<Lanes>(weights_ + i) - offset) * inverse, codes + i);
  }

  /// The best scale and offset found, were they stored as floats. The error has many local minima,
  /// so this sweeps for starting points and corrects each.
  Fit<float> fit(const Sweeps& plan, const Limits& limits) const {
    const Fit<float> whole = fit_to(range_, plan, limits);
    if (core_ == range_) return whole;
    // A fit's own error has a bias for small steps, which must not decide between steps so unlike.
    const Fit<float> clipped = fit_to(core_, plan, limits);
    return error_of(clipped) < error_of(whole) ? clipped : whole;
  }

 private:
  using Values = std::array<float, size>;

  Interval find_core(const Values& x, const Values& importance) const {
    // Rounding to a step leaves a twelfth of its square. One weight alone is fitted exactly.
    const float rounding = (total_importance_ - weightiest_) / 12;
    const auto reach = [&](float step, const auto& distance) {
      Values distances;
      std::transform(x.begin(), x.end(), distances.begin(), distance);
      return worthwhile_reach(distances, importance, rounding * step * step);
    };
    if constexpr (layout.offset) {
      const float mean =
          std::inner_product(x.begin(), x.end(), importance.begin(), 0.0F) / total_importance_;
      // Each side has half the levels, and answers for half the rounding.
      constexpr float step = std::numbers::sqrt2_v<float> / Levels<F>::greatest;
      const float below = reach(step, [&](float value) { return mean - value; });
      const float above = reach(step, [&](float value) { return value - mean; });
      // The sweeps clip a little themselves.
      if (below + above >= 0.7F * (range_.greatest - range_.least)) return range_;
      return {mean - below, mean + above};
    } else {
      const float peak = reach(Levels<F>::outer_gap / Levels<F>::least,
                               [](float value) { return std::abs(value); });
      return {std::clamp(range_.least, -peak, peak), std::clamp(range_.greatest, -peak, peak)};
    }
  }

  float error_of(const Fit<float>& fit) const {
    return to_array(measure(splat(fit.scale), splat(fit.offset)).rr)[0];
  }

  /// Tries the plan's places for the ends of `range`.
  Fit<float> fit_to(Interval range, const Sweeps& plan, const Limits& limits) const {
    Best best;
    if constexpr (layout.offset) {
      const float least = std::clamp(range.least, limits.offsets.least, limits.offsets.greatest);
      for (std::size_t i = 0; i < plan.low.count; ++i) {
        const Lanes below = plan.low.at(splat(static_cast<float>(i)));
        for (std::size_t j = 0; j < plan.high.count; j += width) {
          const Lanes steps = Levels<F>::greatest + below + plan.high.at(counting_from(j));
          const Lanes scale = (range.greatest - least) / steps;
          best.consider(corrected(scale, least + below * scale, limits));
        }
      }
    } else {
      // The levels are lopsided and the scale has a sign, so the extreme may go to either end.
      const float peak = -range.least > range.greatest ? range.least : range.greatest;
      const auto towards = [&](const Sweep& places, float end, float gap) {
        for (std::size_t i = 0; i < places.count; i += width)
          best.consider(
              corrected(peak / (end + gap * places.at(counting_from(i))), Lanes{}, limits));
      };
      towards(plan.low, Levels<F>::least, -Levels<F>::outer_gap);
      towards(plan.high, Levels<F>::greatest, Levels<F>::outer_gap);
    }
    if (plan.polish) best.consider(corrected(best.lanes().scale, best.lanes().offset, limits));
    return best.winner();
  }

  Fit<Lanes> corrected(Lanes scale, Lanes offset, const Limits& limits) const {
    scale = clamped(scale, limits.scales);
    offset = clamped(offset, limits.offsets);
    Sums sums = measure(scale, offset);
    Fit<Lanes> fit;
    if constexpr (layout.offset) {
      fit.offset = clamped(offset + sums.best_shift(), limits.offsets);
      sums = sums.shifted(fit.offset - offset);
    }
    fit.scale = clamped(scale + sums.best_change(), limits.scales);
    fit.error = sums.error_after(fit.scale - scale);
    fit.stiffness = sums.qq;
    // A constant or ternary group has many exact fits, and the tightest should win: left to
    // rounding errors, like groups would get unlike scales, which a block holds less well. One
    // weight fits any scale, so the weightiest has no say.
    const Lanes step = fit.scale * Levels<F>::outer_gap;
    const Lanes slack = layout.offset ? clamped(range_.least - fit.offset, Lanes{}, step) : Lanes{};
    fit.error += 1e-3F * (sums.count - weightiest_) * step * (step + 0.1F * slack);
    return fit;
  }

  const float* weights_;
  std::array<Lanes, size> x_;  ///< Each weight, in every lane.
  std::array<Lanes, size> importance_;
  Interval range_;
  Interval core_;
  float weightiest_;  ///< The greatest importance.
  float total_importance_;
  Levels<F> levels_;
};

}  // namespace BITMILL_DETAIL::search
