// What the engine examples share: random weights in place of a model file, and a few helpers.
#pragma once

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "bitmill/bitmill.hpp"

namespace example {

/// Row-major floats, at first all zero.
struct Matrix {
  std::size_t rows, cols;
  std::vector<float> values = std::vector<float>(rows * cols);

  float* operator[](std::size_t row) { return &values[row * cols]; }
  const float* operator[](std::size_t row) const { return &values[row * cols]; }
  bitmill::MatrixView<float> view() { return {values.data(), rows, cols}; }
  bitmill::MatrixView<const float> view() const { return {values.data(), rows, cols}; }
};

inline Matrix random_matrix(std::size_t rows, std::size_t cols, unsigned seed,
                            float deviation = 1) {
  Matrix matrix{rows, cols};
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : matrix.values) value = normal(random);
  return matrix;
}

/// Weights that keep the size of what they multiply. An engine gets its from GgufFile::weights.
inline bitmill::PackedWeights random_weights(bitmill::Format format, std::size_t rows,
                                             std::size_t cols, unsigned seed) {
  const Matrix floats = random_matrix(rows, cols, seed, 1 / std::sqrt(static_cast<float>(cols)));
  std::vector<std::byte> bytes(rows * bitmill::row_bytes(format, cols).value());
  bitmill::quantize(floats.view(), format, bytes).require();
  return bitmill::pack({format, bytes, rows, cols}).value();
}

/// The norm of the difference, over that of `expected`.
inline double relative_error(const Matrix& got, const Matrix& expected) {
  double difference = 0, size = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    difference += std::pow(got.values[i] - expected.values[i], 2);
    size += std::pow(expected.values[i], 2);
  }
  return std::sqrt(difference / size);
}

/// down(silu(gate(x)) * up(x)), as in Llama.
struct Mlp {
  bitmill::PackedWeights gate, up, down;

  static Mlp random(std::size_t width, std::size_t hidden) {
    using bitmill::Format;
    return {random_weights(Format::Q4_K, hidden, width, 101),
            random_weights(Format::Q4_K, hidden, width, 102),
            random_weights(Format::Q6_K, width, hidden, 103)};
  }

  Matrix operator()(bitmill::Context& context, const Matrix& x) const {
    Matrix hidden{x.rows, up.rows()}, y{x.rows, down.rows()};
    bitmill::matmul(context, x.view(), {{.w = up, .y = hidden.view(), .gate = gate}}).require();
    bitmill::matmul(context, hidden.view(), down, y.view()).require();
    return y;
  }
};

}  // namespace example
