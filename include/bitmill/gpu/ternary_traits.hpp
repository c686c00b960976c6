#pragma once

#include "bitmill/ternary/config.hpp"

namespace bitmill::gpu {

/// What the dispatcher needs to know of TernaryWeights.
struct TernaryTraits {
  double sparsity = 0;  ///< The share of weights that are zero.
  TernaryConfig config = {};
};

}  // namespace bitmill::gpu
