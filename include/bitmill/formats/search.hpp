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
#include <span>
#include <type_traits>

#include "bitmill/formats/search_group.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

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

inline constexpr float greatest_half = 65504;

template <Format F>
concept ScaledByExponent = requires {
  scalar::Policy<F>::exponents;
};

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

/// The halves of a block, and the whole number of each that its groups take.
template <Format F>
class Units {
 public:
  /// From the groups' fits in floats. Without groups, the one fit counts in steps between halves.
  explicit Units(std::span<const Fit<float>> fits) {
    if constexpr (grouped) {
      scale_ = half_unit(best_unit(fits));
      offset_ = half_unit(largest(fits, &Fit<float>::offset) / outermost(bounds));
    } else {
      scale_ = half_spacing(fits[0].scale);
      offset_ = half_spacing(fits[0].offset);
    }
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
        best.consider({multiple, minimum, group.measure(scale_ * multiple, offset_ * minimum).rr});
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

  static float largest(std::span<const Fit<float>> fits, float Fit<float>::*member) {
    float found = 0;
    for (const auto& fit : fits)
      found = std::abs(fit.*member) > std::abs(found) ? fit.*member : found;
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

/// A block whose scale, and offset if it has one, are halves.
template <Format F>
auto fit_halves(const BlockValues<F>& x, const BlockValues<F>& importance, bool weighted) {
  constexpr Layout layout = layout_of<F>;
  constexpr std::size_t size = Group<F>::size, count = layout.weights / size;
  std::array<Group<F>, count> groups;
  bool any_negative = false;
  for (std::size_t g = 0; g < count; ++g) {
    groups[g].load(&x[g * size], &importance[g * size]);
    any_negative |= groups[g].range().least < 0;
  }

  constexpr float limit = greatest_scale<F>();
  Limits limits{{-limit, limit}, {-limit, limit}};
  // Minimums have no sign, so the offsets of all groups lie on one side of zero.
  if (count > 1) (any_negative ? limits.offsets.greatest : limits.offsets.least) = 0;
  const Sweeps sweeps = sweeps_for(layout, weighted);
  std::array<Fit<float>, count> fits;
  for (std::size_t g = 0; g < count; ++g) fits[g] = groups[g].fit(sweeps, limits);

  Units<F> units(fits);
  std::array<Fit<float>, count> chosen;
  for (std::size_t g = 0; g < count; ++g) chosen[g] = units.multiples(groups[g], fits[g]);

  std::conditional_t<count == 1, Rounded<layout.weights>, Grouped> out;
  if constexpr (count == 1) {
    out.scale = units.scale() * chosen[0].scale;
    out.offset = units.offset() * chosen[0].offset;
    groups[0].write_codes(out.scale, out.offset, out.codes.data());
  } else {
    if (sweeps.polish) units.correct(groups, chosen);
    out.scale = units.scale();
    out.offset = units.offset();
    for (std::size_t g = 0; g < count; ++g) {
      out.group_scales[g] = static_cast<int>(chosen[g].scale);
      out.group_minimums[g] = static_cast<int>(chosen[g].offset);
      groups[g].write_codes(out.scale * chosen[g].scale, out.offset * chosen[g].offset,
                            &out.codes[g * size]);
    }
  }
  return out;
}

/// A block whose scale is a power of two: the least that clips nothing, or one of the three below.
template <Format F>
Shifted fit_exponent(BlockValues<F> x, const BlockValues<F>& importance) {
  constexpr Bounds exponents = scalar::Policy<F>::exponents;
  constexpr std::array<float, 4> scales{1, 2, 4, 8};
  const int unclipped =
      exponent_of(std::bit_cast<float>(largest_bits(x))) - exponent_of(Levels<F>::greatest) + 1;
  const int first = std::clamp(unclipped - 3, exponents.least, exponents.greatest - 3);
  // In units of the first scale, squares stay within a float's range. Its inverse may not.
  const float factors[2] = {power_of_two(-first / 2), power_of_two(-first + first / 2)};
  for (const float factor : factors) {
    for (float& value : x) value *= factor;
  }

  Group<F> group;
  group.load(x.data(), importance.data());
  Best best;
  for (std::size_t i = 0; i < scales.size(); i += width) {
    const auto scale = read<Lanes>(&scales[i]);
    best.consider({scale, Lanes{}, group.measure(scale, Lanes{}).rr});
  }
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
    scalar::Policy<F>::store(fit_exponent<F>(x, relative), block);
  } else {
    scalar::Policy<F>::store(fit_halves<F>(x, relative, importance != nullptr), block);
  }
}

}  // namespace search
}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
