// The scales of a stack of experts: one float for each, which only matmul_experts applies.
#pragma once

#include <cstddef>
#include <span>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/core/status.hpp"

namespace bitmill::detail {

using ExpertScales = std::span<const float>;

/// Like weights, the scales need no alignment.
inline float scale_of_expert(ExpertScales scales, std::size_t expert) {
  return scales.empty() ? 1.0F : read<float>(scales.data() + expert);
}

/// For the calls that take W as one matrix.
inline Status check_no_expert_scales(ExpertScales scales) {
  if (scales.empty()) return {};
  return error(StatusCode::unsupported, "W is a stack of ", scales.size(),
               " experts with a scale each: give it to matmul_experts, or take them one by one");
}

/// For the calls that take a stack of `rows` rows in all, with a common scale of `common`.
inline Status check_expert_scales(ExpertScales scales, std::size_t rows, float common) {
  if (scales.empty()) return {};
  if (scales.data() == nullptr) return invalid_argument("the expert scales of W are null");
  if (rows % scales.size() != 0)
    return invalid_argument("W has ", rows, " rows and ", scales.size(), " expert scales");
  for (std::size_t expert = 0; expert < scales.size(); ++expert) {
    if (!is_finite(common * scale_of_expert(scales, expert)))
      return invalid_argument("the scale of expert ", expert, " of W is not finite");
  }
  return {};
}

/// The fewest rows that a slice of a checked stack may take.
inline std::size_t rows_per_scale(ExpertScales scales, std::size_t rows) {
  return scales.empty() || rows == 0 ? 1 : rows / scales.size();
}

/// The scales of `count` rows from row `first`, which are whole experts of a stack of `rows`.
inline ExpertScales scales_of_rows(ExpertScales scales, std::size_t rows, std::size_t first,
                                   std::size_t count) {
  const std::size_t each = rows_per_scale(scales, rows);
  return scales.empty() ? scales : scales.subspan(first / each, count / each);
}

}  // namespace bitmill::detail
