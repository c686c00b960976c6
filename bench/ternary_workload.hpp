#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "support/random_data.hpp"
#include "support/random_trits.hpp"
#include "workload.hpp"

namespace bitmill::bench {

/// Equal ternary matrices, with an X and a Y.
struct TernaryWorkload {
  support::Trits trits;
  std::vector<TernaryWeights> copies;
  std::vector<float> x;
  std::vector<float> y;

  TernaryWorkload(double zeros, double empty_tiles, std::size_t count, std::size_t most_tokens,
                  std::size_t rows = n, std::size_t cols = k)
      : trits(support::random_trits(rows, cols, zeros, empty_tiles, 1)),
        x(support::random_floats(most_tokens * cols, 2)),
        y(most_tokens * rows) {
    const auto plus = trits.plane(1);
    const auto minus = trits.plane(-1);
    while (copies.size() < count)
      copies.push_back(*TernaryWeights::from_planes(plus, minus, trits.scales, rows, cols));
  }

  /// Over the first `count` copies.
  Pass pass(Context& context, std::size_t m, std::size_t count, MatmulOptions options) {
    return [this, &context, m, count, options] {
      return std::all_of(copies.data(), copies.data() + count, [&](const TernaryWeights& w) {
        return matmul(context, {x.data(), m, trits.cols}, w, {y.data(), m, trits.rows}, options)
            .ok();
      });
    };
  }
};

/// Leaves about 40% of Gaussian activations zero.
inline constexpr float activation_threshold = 0.5F;

}  // namespace bitmill::bench
