// One pass over KC columns of a ternary product: what the walks over cells, lists and tables are
// handed.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/kernels/ternary/kernel.hpp"

namespace bitmill::detail {

/// Some tokens from a pass's first word, in the form that the kernels read.
struct PassTokens {
  Picked<const std::byte> rows;
  Range range;
  std::size_t skipped;  ///< In bytes.

  std::size_t size() const { return range.size(); }
  const std::byte* operator[](std::size_t t) const { return rows[range.begin + t] + skipped; }
};

struct TernaryPass {
  PassTokens tokens;
  Range bundles;
  Range words;
  std::byte* panel;
  float* sums;
  std::size_t bundle_sums;  ///< How many sums a bundle has.

  float* sums_of(std::size_t bundle) const { return sums + (bundle - bundles.begin) * bundle_sums; }

  /// Lanes past the last token repeat it.
  std::array<const std::byte*, max_token_block> lane_tokens() const {
    std::array<const std::byte*, max_token_block> rows;
    for (std::size_t t = 0; t < rows.size(); ++t)
      rows[t] = tokens[(std::min)(t, tokens.size() - 1)];
    return rows;
  }
};

}  // namespace bitmill::detail
