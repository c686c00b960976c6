#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <vector>

namespace bitmill::bench {

inline constexpr std::size_t n = 4096;
inline constexpr std::size_t k = 4096;
inline constexpr unsigned threads = 2;
inline constexpr int rounds = 8;

/// Small batches are bound by memory, so a pass reads this much, as a model would.
inline constexpr std::size_t streamed_bytes = std::size_t{256} << 20;

/// Multiplies X by each matrix of a workload in turn, and says whether that worked.
using Pass = std::function<bool()>;

/// Of the first row of Y: the root mean square of the difference, over that of `exact`.
inline double relative_error(const std::vector<float>& y, const std::vector<float>& exact) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    difference += std::pow(y[i] - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return std::sqrt(difference / size);
}

}  // namespace bitmill::bench
