// The blocks that PackOptions::expand_codebooks stores:
//
//     float scale | group scales, a byte each | nibbles
//
// The nibbles lie as in Q4_0. Each is the top four bits of a code, which tell its `levels` apart.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/formats/registry.hpp"

namespace bitmill::detail {

/// Whether a format's codes come from a codebook, and so are few enough for a nibble each.
template <Format F>
concept Expandable = requires {
  scalar::Policy<F>::levels;
};

constexpr Layout expanded_layout(Layout layout) {
  layout.bytes = sizeof(float) + layout.weights / layout.group + layout.weights / 2;
  return layout;
}

inline constexpr std::size_t longest_expanded_block = 148;  ///< In bytes.

/// How many low bits of a code its nibble leaves out.
template <Format F>
inline constexpr std::size_t dropped_bits = [] {
  std::size_t count = 0;
  while ((layout_of<F>.max_code >> count) > 15) ++count;
  return count;
}();

template <Format F>
inline constexpr std::array<std::uint8_t, 16> code_of_nibble = [] {
  std::array<std::uint8_t, 16> codes{};
  for (const std::uint8_t code : scalar::Policy<F>::levels) codes[code >> dropped_bits<F>] = code;
  return codes;
}();

template <Format F>
inline constexpr bool nibbles_lose_nothing = [] {
  const auto& levels = scalar::Policy<F>::levels;
  return std::all_of(levels.begin(), levels.end(), [](std::uint8_t code) {
    return code_of_nibble<F>[code >> dropped_bits<F>] == code;
  });
}();

}  // namespace bitmill::detail
