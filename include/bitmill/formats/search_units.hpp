// The halves that a block stores, and the whole multiples of them that its groups take.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bitmill/formats/search_group.hpp"

namespace BITMILL_DETAIL::search {

inline constexpr float greatest_half = 65504;

/// For exponents that a normal float has.
constexpr float power_of_two(int exponent) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(exponent + 127) << 23);
}

constexpr int exponent_of(float value) {
  return static_cast<int>(magnitude_bits(value) >> 23) - 127;
}

/// The group scale of the largest magnitude.
constexpr float outermost(Bounds bounds) {
  return static_cast<float>(bounds.least < 0 ? bounds.least : bounds.greatest);
}

/// A finite half near the value. Subnormal ones are far apart, so there it is the next one out:
/// the groups' integers can make up for a unit that is too large, but not for one too small.
inline float half_unit(float value) {
  const float held = std::clamp(value, -greatest_half, greatest_half);
  const std::uint16_t half = float_to_half(held);
  const bool short_of = std::abs(half_to_float(half)) < 0.999F * std::abs(held);
  return half_to_float(static_cast<std::uint16_t>(half + (short_of ? 1 : 0)));
}

/// The distance between the halves around a value. Its multiples within these bounds are halves.
inline float half_spacing(float value) {
  return power_of_two(std::clamp(exponent_of(value), -14, 15) - 10);
}
inline constexpr Bounds half_multiples{-2047, 2047};

/// The halves of a block, and the whole number of each that its groups take.
template <Format F>
class Units {
 public:
  /// From the groups' fits in floats. Without groups, the one fit counts in steps between halves.
  static float offset_unit(std::span<const Fit<float>> fits) {
    return grouped ? half_unit(largest(fits, &Fit<float>::offset) / outermost(bounds))
                   : half_spacing(fits[0].offset);
  }

  Units(std::span<const Fit<float>> fits, float offset)
      : scale_(grouped ? half_unit(best_unit(fits)) : half_spacing(fits[0].scale)),
        offset_(offset) {}

  /// The nearest multiple that a block has the bits for.
  static float storable(float multiple) {
    return std::clamp<float>(multiple, bounds.least, bounds.greatest);
  }

  float scale() const { return scale_; }
  float offset() const { return offset_; }

  /// The best of the multiples around a group's fit.
  Fit<float> multiples(const Group<F>& group, const Fit<float>& fit) const {
    const float first_scale = first_neighbour(fit.scale, scale_);
    const float first_offset = layout_of<F>.offset ? first_neighbour(fit.offset, offset_) : 0;
    Best best;
    for (std::size_t i = 0; i < (layout_of<F>.offset ? neighbours : 1); ++i) {
      const Lanes minimum = splat(first_offset + static_cast<float>(i));
      for (std::size_t j = 0; j < neighbours; j += width) {
        const Lanes multiple = first_scale + counting_from(j);
        best.consider(
            Fit<Lanes>{multiple, minimum, group.measure(scale_ * multiple, offset_ * minimum).rr});
      }
    }
    return best.winner();
  }

  /// Moves the halves to suit the chosen multiples. They move by little, since a few important
  /// weights could otherwise drag all the rest far out of range.
  void correct(std::span<const Group<F>> groups, std::span<const Fit<float>> chosen) {
    Sums sums;
    for (std::size_t g = 0; g < groups.size(); ++g) {
      const Fit<float>& times = chosen[g];
      sums.add(groups[g].measure(splat(scale_ * times.scale), splat(offset_ * times.offset)),
               times.scale, times.offset);
    }
    const auto moved = [](float unit, Lanes change) {
      const float limit = std::abs(unit) / 32;
      return half_unit(unit + to_array(clamped(change, {-limit, limit}))[0]);
    };
    const float offset = moved(offset_, sums.best_shift());
    const Sums shifted = sums.shifted(splat(offset - offset_));
    const float scale = moved(scale_, shifted.best_change());
    if (to_array(shifted.error_after(splat(scale - scale_)) - sums.rr)[0] >= 0) return;
    scale_ = scale;
    offset_ = offset;
  }

 private:
  static constexpr bool grouped = layout_of<F>.group != 0;
  static constexpr Bounds bounds = [] {
    if constexpr (grouped) {
      return scalar::Policy<F>::group_scales;
    } else {
      return half_multiples;
    }
  }();
  static constexpr std::size_t neighbours = 4;

  /// It compares bits, since clang 19 at -O2 gets this loop wrong with std::abs.
  static float largest(std::span<const Fit<float>> fits, float Fit<float>::*member) {
    float found = 0;
    for (const auto& fit : fits)
      found = magnitude_bits(fit.*member) > magnitude_bits(found) ? fit.*member : found;
    return found;
  }

  /// The unit whose multiples come nearest to the groups' scales, by what a miss costs each.
  static float best_unit(std::span<const Fit<float>> fits) {
    constexpr Sweep sweep{16, 0.75F, -3};  // with whole numbers, for groups that are all alike
    constexpr float least = bounds.least, span = bounds.greatest - bounds.least;
    const float peak = largest(fits, &Fit<float>::scale);
    Best best;
    for (std::size_t i = 0; i < sweep.count; i += width) {
      const Lanes outwards = sweep.at(counting_from(i));
      const Lanes unit = peak / (outermost(bounds) + (least < 0 ? -outwards : outwards));
      const Lanes inverse = quotient(splat(1), unit);
      Lanes error{};
      for (const auto& fit : fits) {
        const Lanes place = clamped(fit.scale * inverse + (0.5F - least), {0, span});
        const Lanes miss = fit.scale - unit * (to_floats(truncated(place)) + least);
        error += fit.stiffness * miss * miss;
      }
      best.consider({unit, Lanes{}, error});
    }
    return best.winner().scale;
  }

  static float first_neighbour(float wanted, float unit) {
    constexpr int below = int{neighbours} / 2 - 1;
    constexpr float last = bounds.greatest - bounds.least + 1 - int{neighbours};
    const float place = wanted * reciprocal(unit) - (bounds.least + below);
    return static_cast<float>(static_cast<int>(std::clamp(place, 0.0F, last)) + bounds.least);
  }

  float scale_;
  float offset_;
};

}  // namespace BITMILL_DETAIL::search
