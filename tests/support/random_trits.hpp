#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "bitmill/ternary/weights.hpp"

namespace bitmill::support {

/// A matrix of trits with scales, kept the plainest way.
struct Trits {
  std::size_t rows;
  std::size_t cols;
  std::vector<std::int8_t> values = std::vector<std::int8_t>(rows * cols);
  std::vector<float> scales = std::vector<float>(rows, 1.0F);

  std::vector<std::uint32_t> plane(int sign) const {
    const std::size_t words = (cols + 31) / 32;
    std::vector<std::uint32_t> bits(rows * words);
    for (std::size_t row = 0; row < rows; ++row) {
      for (std::size_t k = 0; k < cols; ++k)
        bits[row * words + k / 32] |= (values[row * cols + k] == sign ? 1U : 0U) << (k % 32);
    }
    return bits;
  }

  std::vector<float> floats() const {
    std::vector<float> out(values.size());
    for (std::size_t i = 0; i < out.size(); ++i)
      out[i] = static_cast<float>(values[i]) * scales[i / cols];
    return out;
  }

  Result<TernaryWeights> weights(const TernaryConfig& config = {}) const {
    return TernaryWeights::from_planes(plane(1), plane(-1), scales, rows, cols, config);
  }
};

/// A share of the tiles of 16 x 32, picked at random, is empty; so is a share of the other weights.
inline Trits random_trits(std::size_t rows, std::size_t cols, double zeros, double empty_tiles,
                          unsigned seed) {
  std::mt19937 random(seed);
  const auto chance = [&](double p) { return static_cast<double>(random()) < p * 0x1p32; };
  Trits trits{rows, cols};
  std::vector<bool> empty((cols + 31) / 32);
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t tile = 0; row % 16 == 0 && tile < empty.size(); ++tile)
      empty[tile] = chance(empty_tiles);
    for (std::size_t k = 0; k < cols; ++k) {
      if (!empty[k / 32] && !chance(zeros)) trits.values[row * cols + k] = chance(0.5) ? 1 : -1;
    }
    trits.scales[row] = 0.5F + static_cast<float>(random() % 1000) / 999;
  }
  return trits;
}

}  // namespace bitmill::support
