// The whole numbers that a format's codes stand for, and rounding to the nearest of them.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/bytes.hpp"
#include "bitmill/formats/registry.hpp"
#include "bitmill/formats/search_lanes.hpp"

namespace BITMILL_DETAIL::search {

/// Evenly spaced levels.
template <Format F>
class Levels {
 public:
  static constexpr float least = -layout_of<F>.zero;
  static constexpr float greatest = layout_of<F>.max_code - layout_of<F>.zero;
  /// Between the two least levels.
  static constexpr float outer_gap = 1;

  BITMILL_INLINE Lanes nearest(Lanes value) const { return to_floats(code_of(value)) + least; }
  BITMILL_INLINE void write_codes(Lanes value, int* to) const { write(to, code_of(value)); }

 private:
  BITMILL_INLINE IntLanes code_of(Lanes value) const {
    return truncated(clamped(value + (0.5F - least), first_, last_));
  }

  // As members, g++ 12 clamps to them with one instruction each. As constants, with several.
  Lanes first_ = splat(0);
  Lanes last_ = splat(greatest - least);
};

template <Format F>
concept HasNibbleCodes = requires {
  scalar::Policy<F>::nibble_codes;
};

/// Sixteen levels at any distances. The nearest changes only at multiples of a half, so a table
/// with an entry for each half is exact.
template <Format F>
requires HasNibbleCodes<F>
class Levels<F> {
  static constexpr auto by_nibble = [] {
    std::array<int, 16> levels{};
    for (std::size_t i = 0; i < 16; ++i)
      levels[i] = static_cast<std::int8_t>(scalar::Policy<F>::nibble_codes[i]) - layout_of<F>.zero;
    return levels;
  }();
  static constexpr auto ascending = [] {
    auto levels = by_nibble;
    std::sort(levels.begin(), levels.end());
    return levels;
  }();

 public:
  static constexpr float least = static_cast<float>(ascending[0]);
  static constexpr float greatest = static_cast<float>(ascending[15]);
  static constexpr float outer_gap = static_cast<float>(ascending[1] - ascending[0]);

  BITMILL_INLINE Lanes nearest(Lanes value) const {
    return gather(table.levels.data(), entry_of(value));
  }

  BITMILL_INLINE void write_codes(Lanes value, int* to) const {
    write(to, truncated(gather(table.nibbles.data(), entry_of(value))));
  }

 private:
  static constexpr std::size_t entries = 2 * (ascending[15] - ascending[0]);

  struct Table {
    std::array<float, entries> levels;
    std::array<float, entries> nibbles;
  };

  static constexpr Table table = [] {
    Table out{};
    for (std::size_t entry = 0; entry < entries; ++entry) {
      const int quarters = 4 * ascending[0] + 2 * static_cast<int>(entry) + 1;  // its middle
      const auto found = std::min_element(by_nibble.begin(), by_nibble.end(), [&](int a, int b) {
        return (4 * a - quarters) * (4 * a - quarters) < (4 * b - quarters) * (4 * b - quarters);
      });
      out.levels[entry] = static_cast<float>(*found);
      out.nibbles[entry] = static_cast<float>(found - by_nibble.begin());
    }
    return out;
  }();

  BITMILL_INLINE IntLanes entry_of(Lanes value) const {
    return truncated(clamped((value - least) * 2.0F, first_, last_));
  }

  Lanes first_ = splat(0);
  Lanes last_ = splat(entries - 1);
};

}  // namespace BITMILL_DETAIL::search
