#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "bitmill/core/views.hpp"

namespace bitmill::bench {

/// One cell's operands. Every contender reads these very bytes.
struct Workload {
  std::vector<WeightsView> weights;  ///< Equal matrices, enough of them to defeat the caches.
  MatrixView<const float> x;
  MatrixView<float> y;
  unsigned threads;
};

/// Multiplies X by each matrix of a workload in turn, and says whether that worked.
using Pass = std::function<bool()>;

}  // namespace bitmill::bench
