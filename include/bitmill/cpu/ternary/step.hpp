// One step of a ternary product: what the walks over cells, lists and tables are handed.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/schedule.hpp"
#include "bitmill/cpu/ternary/kernel_set.hpp"

namespace bitmill::detail {

/// Some tokens from a step's first word, in the form that the kernels read.
struct StepTokens {
  InputRows rows;
  Range range;
  std::size_t skipped;  ///< In bytes.

  std::size_t size() const { return range.size(); }
  const std::byte* operator[](std::size_t t) const { return rows[range.begin + t] + skipped; }
};

struct TernaryStep {
  StepTokens tokens;
  Range bands;
  Range words;
  std::byte* panel;
  float* sums;
  std::size_t band_sums;  ///< How many sums a band has.

  float* sums_of(std::size_t band) const { return sums + (band - bands.begin) * band_sums; }

  /// Lanes past the last token repeat it.
  std::array<const std::byte*, max_token_block> lane_tokens() const {
    std::array<const std::byte*, max_token_block> rows;
    for (std::size_t t = 0; t < rows.size(); ++t)
      rows[t] = tokens[(std::min)(t, tokens.size() - 1)];
    return rows;
  }
};

}  // namespace bitmill::detail
