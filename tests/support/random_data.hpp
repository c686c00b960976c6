// Seeded inputs for tests and benchmarks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bitmill/core/views.hpp"

namespace bitmill::support {

/// Standard normal.
std::vector<float> random_floats(std::size_t count, unsigned seed);

/// Inputs of the products of "gpt2" or "smollm2", from tests/data/vectors, repeated as needed. They
/// were recorded in rows of 1536.
std::vector<float> recorded_states(const char* data_folder, const char* model, std::size_t count);

/// Gaussian floats, of which one in `period` is 10 to 10,000 times as large.
std::vector<float> spiky_floats(std::size_t count, unsigned seed, unsigned period = 80);

/// For an InputTransform: every column once, and about half of them negated.
std::vector<std::int32_t> random_columns(std::size_t count, unsigned seed);

/// Blocks of random bytes, so every code and group scale occurs, kept where their largest weight is
/// of moderate size. Float formats get normally distributed weights.
std::vector<std::byte> random_weights(Format format, std::size_t rows, std::size_t cols,
                                      unsigned seed);

}  // namespace bitmill::support
