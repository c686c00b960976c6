// The scalar definition of the ternary products, which the CPU and CUDA kernels are both held to.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "bitmill/core/options.hpp"
#include "support/outlier_rule.hpp"
#include "support/random_trits.hpp"

namespace bitmill::support {

struct Token {
  std::vector<double> values;
  float scale;
  std::vector<float> outliers{};
};

/// The definition of each kind of activations, for finite X.
inline Token round_token(std::span<const float> x, const MatmulOptions& options) {
  if (options.activations == Activations::int8_outliers) {
    const SplitBlock split = split_outliers(x);
    Token rest = round_token(split.rest, {Activations::int8});
    rest.outliers = split.outliers;
    return rest;
  }
  Token token{{x.begin(), x.end()}, 1};
  if (options.activations == Activations::int8) {
    float largest = 0;
    for (const float value : x) largest = std::max(largest, std::abs(value));
    const bool empty = largest < 0x1p-119F;
    for (std::size_t k = 0; k < x.size(); ++k)
      token.values[k] = empty ? 0 : std::nearbyint(x[k] * (127 / largest));
    token.scale = empty ? 0 : largest / 127;
  } else if (options.activations == Activations::ternary) {
    double sum = 0;
    double survivors = 0;
    for (double& value : token.values) {
      const bool survives = std::abs(value) > options.ternary_threshold;
      sum += survives ? std::abs(value) : 0;
      survivors += survives ? 1 : 0;
      value = survives ? std::copysign(1, value) : 0;
    }
    token.scale = survivors == 0 ? 1 : static_cast<float>(sum / survivors);
  }
  return token;
}

/// Integer products must be equal, on every kernel. `f32` comes within `tolerance` of the sum of
/// its terms' magnitudes.
inline testing::AssertionResult is_product(std::span<const float> y, std::span<const float> x,
                                           const Trits& w, const MatmulOptions& options,
                                           double tolerance = 2e-6) {
  for (std::size_t m = 0; m < y.size() / w.rows; ++m) {
    const Token token = round_token(x.subspan(m * w.cols, w.cols), options);
    for (std::size_t n = 0; n < w.rows; ++n) {
      double sum = 0;
      double magnitude = 0;
      const std::int8_t* trit = &w.values[n * w.cols];
      for (const double value : token.values) {
        sum += value * *trit;
        magnitude += std::abs(value * *trit++);
      }
      volatile float scaled = static_cast<float>(sum) * token.scale;  // rounded, and not fused
      for (std::size_t k = 0; k < token.outliers.size(); ++k) {
        const auto weight = static_cast<float>(w.values[n * w.cols + k]);
        if (token.outliers[k] != 0) scaled = scaled + token.outliers[k] * weight;
      }
      const float expected = scaled * w.scales[n];
      const double slack = options.activations == Activations::f32 ? tolerance * magnitude : 0;
      if (!(std::abs(double{y[m * w.rows + n]} - expected) <= slack)) {
        return testing::AssertionFailure() << name(options.activations) << ": (" << m << ", " << n
                                           << ") is " << y[m * w.rows + n] << ", not " << expected;
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace bitmill::support
