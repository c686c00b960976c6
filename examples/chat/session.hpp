// A model's forward pass over one growing sequence of tokens.
#pragma once

#include <bitmill/attention.hpp>
#include <complex>
#include <cstdint>
#include <span>
#include <vector>

#include "model.hpp"

namespace chat {

struct Matrix {
  std::size_t rows = 0;
  std::size_t cols = 0;
  std::vector<float> values = std::vector<float>(rows * cols);

  float* operator[](std::size_t row) { return values.data() + row * cols; }
  bitmill::MatrixView<float> view() { return {values.data(), rows, cols}; }
};

class Session {
 public:
  Session(bitmill::Context& context, const Model& model,
          bitmill::Format cache_format = bitmill::Format::F16);

  /// Appends some tokens, and returns the logits that follow each of the last `wanted` of them.
  /// Those have the same bits however the sequence was cut into calls.
  Matrix feed(std::span<const std::int32_t> tokens, std::size_t wanted = 1);

  /// Forgets all but the first so many tokens.
  void rewind(std::size_t length) { length_ = length; }

 private:
  using Cache = std::vector<std::byte>;
  using Turns = std::vector<std::complex<float>>;  // [token][pair]

  Turns turns_for(std::size_t tokens) const;
  void normalize(const float* x, std::span<const float> gains, Matrix& out);
  void rotate(Matrix& heads, const Turns& turns);
  bitmill::CacheView append(Matrix& rows, Cache& cache);

  bitmill::Context& context_;
  const Model& model_;
  bitmill::Format cache_format_;
  std::vector<Cache> keys_, values_;  // by layer
  std::size_t length_ = 0;
};

}  // namespace chat
