// Fitting `scale * level + offset` to a group of weights, by the least weighted squared error.
// Each lane tries a candidate of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>

#include "bitmill/formats/search_levels.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {
namespace search {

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
};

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

  /// `x` must outlive the group.
  void load(const float* x, const float* importance) {
    Interval range{x[0], x[0]};
    float weightiest = 0;
    for (std::size_t i = 0; i < size; ++i) {
      x_[i] = splat(x[i]);
      importance_[i] = splat(importance[i]);
      weightiest = (std::max)(weightiest, importance[i]);
      range = {(std::min)(range.least, x[i]), (std::max)(range.greatest, x[i])};
    }
    range_ = range;
    weightiest_ = weightiest;
    weights_ = x;
  }

  Interval range() const { return range_; }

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
    Best best;
    if constexpr (layout.offset) {
      const float least = std::clamp(range_.least, limits.offsets.least, limits.offsets.greatest);
      for (std::size_t i = 0; i < plan.low.count; ++i) {
        const Lanes below = plan.low.at(splat(static_cast<float>(i)));
        for (std::size_t j = 0; j < plan.high.count; j += width) {
          const Lanes steps = Levels<F>::greatest + below + plan.high.at(counting_from(j));
          const Lanes scale = (range_.greatest - least) / steps;
          best.consider(corrected(scale, least + below * scale, limits));
        }
      }
    } else {
      // The levels are lopsided and the scale has a sign, so the extreme may go to either end.
      const float peak = -range_.least > range_.greatest ? range_.least : range_.greatest;
      const auto sweep = [&](const Sweep& places, float end, float gap) {
        for (std::size_t i = 0; i < places.count; i += width)
          best.consider(
              corrected(peak / (end + gap * places.at(counting_from(i))), Lanes{}, limits));
      };
      sweep(plan.low, Levels<F>::least, -Levels<F>::outer_gap);
      sweep(plan.high, Levels<F>::greatest, Levels<F>::outer_gap);
    }
    if (plan.polish) best.consider(corrected(best.lanes().scale, best.lanes().offset, limits));
    return best.winner();
  }

 private:
  Fit<Lanes> corrected(Lanes scale, Lanes offset, const Limits& limits) const {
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
  float weightiest_;  ///< The greatest importance.
  Levels<F> levels_;
};

}  // namespace search
}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
