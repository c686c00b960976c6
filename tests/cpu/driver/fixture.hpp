// The plain matmul is held to the reference elsewhere. Here it is what projections are held to.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "support/compiled_formats.hpp"
#include "support/random_data.hpp"
#include "support/random_trits.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support {

template <class T = float>
struct Matrix {
  std::size_t rows;
  std::size_t cols;
  std::vector<T> values = std::vector<T>(rows * cols);

  MatrixView<T> view() { return {values.data(), rows, cols}; }
  MatrixView<const T> view() const { return {values.data(), rows, cols}; }
  MatrixView<const T> row(std::size_t index) const { return {&values[index * cols], 1, cols}; }
};

inline Matrix<> random_matrix(std::size_t rows, std::size_t cols, unsigned seed) {
  return {rows, cols, random_floats(rows * cols, seed)};
}

inline Matrix<> spiky_matrix(std::size_t rows, std::size_t cols, unsigned seed) {
  return {rows, cols, spiky_floats(rows * cols, seed)};
}

inline Matrix<> filled(std::size_t rows, std::size_t cols, float value) {
  return {rows, cols, std::vector<float>(rows * cols, value)};
}

inline Matrix<> unwritten(std::size_t rows, std::size_t cols) { return filled(rows, cols, NAN); }

inline bool untouched(const Matrix<>& y) {
  return std::all_of(y.values.begin(), y.values.end(), [](float v) { return std::isnan(v); });
}

/// Q8_0 rows of 32 weights, in which all weights of a row equal `value_of(row)`. With X = 127,
/// which rounds exactly, an output is 4064 times that.
template <class ValueOf>
std::vector<std::byte> constant_rows(std::size_t rows, const ValueOf& value_of) {
  constexpr std::size_t block = 2 + 32;
  std::vector<std::byte> bytes(rows * block, std::byte{1});
  for (std::size_t row = 0; row < rows; ++row)
    detail::write(&bytes[row * block], detail::float_to_half(static_cast<float>(value_of(row))));
  return bytes;
}

enum class Kept { in_place, packed, expanded, ternary, sparse_ternary };

struct Kind {
  Format format;
  Kept kept;
};

/// Between them: every storage, every family of kernels and every form of token.
inline constexpr Kind kinds[] = {{Format::Q4_K, Kept::packed},       {Format::Q6_K, Kept::in_place},
                                 {Format::Q8_0, Kept::packed},       {Format::Q4_1, Kept::in_place},
                                 {Format::Q2_0, Kept::packed},       {Format::F16, Kept::in_place},
                                 {Format::IQ2_XS, Kept::expanded},   {Format::F32, Kept::ternary},
                                 {Format::F32, Kept::sparse_ternary}};

/// Random weights of one kind.
class Layer {
 public:
  Layer(Kind kind, std::size_t n, std::size_t k, unsigned seed) {
    kind.format = compiled_like(kind.format);
    if (kind.kept == Kept::ternary || kind.kept == Kept::sparse_ternary) {
      ternary_.emplace(
          *random_trits(n, k, kind.kept == Kept::ternary ? 0.4 : 0.97, 0, seed).weights());
    } else {
      bytes_ = random_weights(kind.format, n, k, seed);
    }
    view_ = {kind.format, bytes_, n, k, 0, 0.75F};
    if (kind.kept == Kept::packed || kind.kept == Kept::expanded)
      packed_.emplace(*pack(view_, {kind.kept == Kept::expanded}));
  }

  const WeightsView& view() const { return view_; }

  AnyWeights any() const {
    return ternary_ ? AnyWeights(*ternary_) : packed_ ? AnyWeights(*packed_) : AnyWeights(view_);
  }

  Matrix<> times(Context& context, MatrixView<const float> x, MatmulOptions options = {}) const {
    Matrix y = unwritten(x.rows, view_.rows);
    EXPECT_TRUE(succeeded(ternary_ ? matmul(context, x, *ternary_, y.view(), options)
                                   : matmul(context, x, view_, y.view(), options)));
    return y;
  }

 private:
  std::vector<std::byte> bytes_;
  WeightsView view_;
  std::optional<PackedWeights> packed_;
  std::optional<TernaryWeights> ternary_;
};

inline double silu(double value) { return value / (1 + std::exp(-value)); }

class EngineFixture : public OnIsa, public testing::WithParamInterface<Isa> {
 protected:
  void SetUp() override { start(GetParam()); }
};

}  // namespace bitmill::support
