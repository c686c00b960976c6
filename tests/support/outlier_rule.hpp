// The scalar definition of which values of a block Activations::int8_outliers keeps exact.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace bitmill::support {

/// A block of finite X as two that add up to it.
struct SplitBlock {
  std::vector<float> rest;
  std::vector<float> outliers;
};

inline SplitBlock split_outliers(std::span<const float> x) {
  SplitBlock split{{x.begin(), x.end()}, std::vector<float>(x.size())};
  std::size_t room = x.size() / (x.size() < 64 ? 16 : 32);
  for (int level = 0; level < 4; ++level) {
    float largest = 0;
    for (const float value : split.rest) largest = std::max(largest, std::abs(value));
    if (largest < 0x1p-119F) break;
    long sum = 0, nonzeros = 0;
    for (const float value : split.rest) {
      sum += std::lrint(std::abs(value * (127 / largest)));
      nonzeros += value != 0 ? 1 : 0;
    }
    if (127 * (nonzeros - 1) <= 10 * (sum - 127)) break;

    float bar = largest / 127 *
                std::max(static_cast<float>(10 * sum) / static_cast<float>(nonzeros + 9), 1.0F);
    const auto above = [&] {
      return static_cast<std::size_t>(
          std::count_if(split.rest.begin(), split.rest.end(),
                        [&](float value) { return std::abs(value) > bar; }));
    };
    while (above() > room) bar *= 1.25F;
    room -= above();
    for (std::size_t k = 0; k < x.size(); ++k) {
      if (std::abs(split.rest[k]) > bar) std::swap(split.rest[k], split.outliers[k]);
    }
  }
  return split;
}

}  // namespace bitmill::support
