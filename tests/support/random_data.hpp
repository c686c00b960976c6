// Seeded inputs for tests and benchmarks.
#pragma once

#include <cstddef>
#include <vector>

#include "bitmill/core/views.hpp"

namespace bitmill::support {

/// Standard normal.
std::vector<float> random_floats(std::size_t count, unsigned seed);

/// Blocks of random bytes, so every code and group scale occurs, kept where their largest weight is
/// of moderate size. Float formats get normally distributed weights.
std::vector<std::byte> random_weights(Format format, std::size_t rows, std::size_t cols,
                                      unsigned seed);

}  // namespace bitmill::support
