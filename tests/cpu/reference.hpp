// The arithmetic that the kernels must reproduce, as plain scalar code.
#pragma once

#include <cstddef>
#include <vector>

#include "bitmill/core/options.hpp"
#include "bitmill/core/views.hpp"

namespace bitmill::reference {

/// A block, a part that is rounded like one, or a row of floats, in the terms of detail::Layout.
/// The arrays have one entry a weight.
struct Block {
  float scale;
  float offset;
  bool has_offset;
  std::vector<int> codes;           ///< Less the zero.
  std::vector<float> group_scales;  ///< Whole numbers, unless there is a `float_group`.
  std::vector<int> group_minimums;
  std::vector<float> weights;
  std::size_t float_group = 0;  ///< Weights in a group whose scale is a float, or 0.
};

std::vector<Block> decode_row(const WeightsView& w, std::size_t row);

/// One element of Y.
struct Element {
  float bits;        ///< What every tuned kernel gives.
  double exact;      ///< The unrounded X times the dequantized W.
  double magnitude;  ///< The sum of the terms' magnitudes, which rounding errors are relative to.
  double rounding;   ///< The most that rounding X can move the result.
};

/// All of Y, row-major.
std::vector<Element> multiply(MatrixView<const float> x, const WeightsView& w,
                              Activations activations);

}  // namespace bitmill::reference
