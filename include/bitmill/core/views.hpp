// Borrowed matrices. A view owns nothing, and its pointer needs no alignment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "bitmill/core/format.hpp"

namespace bitmill {

inline constexpr std::size_t max_rows = (std::size_t{1} << 31) - 1;  ///< The limit on M and N.
inline constexpr std::size_t max_cols = std::size_t{1} << 24;        ///< The limit on K.

/// The 16-bit floats, as their bits. They are laid out like the types of CUDA, ggml and Eigen, so
/// pointers to those may be cast.
struct Half {
  std::uint16_t bits;
};
struct Bfloat16 {
  std::uint16_t bits;
};

/// A row-major matrix.
template <class T>
struct MatrixView {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t cols = 0;
  std::size_t stride = cols;  ///< Elements from one row to the next.

  template <class Const, std::enable_if_t<std::is_same_v<Const, const T>, int> = 0>
  constexpr operator MatrixView<Const>() const {
    return {data, rows, cols, stride};
  }
};

template <class T, class... Sizes>
MatrixView(T*, Sizes...) -> MatrixView<T>;

/// A row-major [batch, seq, cols] array: batch * seq rows.
template <class T>
struct BatchView {
  T* data = nullptr;
  std::size_t batch = 0;
  std::size_t seq = 0;
  std::size_t cols = 0;
  std::size_t stride = cols;                ///< Elements from one row to the next.
  std::size_t batch_stride = seq * stride;  ///< Elements from one sequence to the next.
};

template <class T, class... Sizes>
BatchView(T*, Sizes...) -> BatchView<T>;

/// What a row of X goes through before it meets weights that are stored in another order or basis.
struct InputTransform {
  /// Empty, or for each stored column the column c of X that it meets, or ~c for its negative.
  std::span<const std::int32_t> columns{};
  /// If not 0, each run of so many columns then goes through the orthonormal Hadamard transform.
  std::size_t hadamard = 0;

  constexpr bool empty() const { return columns.empty() && hadamard == 0; }
};

/// Weights as they lie in a GGUF file: `rows` (N) rows of `cols` (K) weights each.
struct WeightsView {
  Format format = Format::F32;
  std::span<const std::byte> bytes;
  std::size_t rows = 0;
  std::size_t cols = 0;
  std::size_t row_stride = 0;  ///< Bytes from one row to the next; 0 when rows have no gaps.
  float scale = 1.0F;          ///< Multiplies every weight.
  /// Empty, or a further factor for each of the experts that are stacked in the rows. Only
  /// matmul_experts, packing and slicing take such a stack.
  std::span<const float> expert_scales{};
  InputTransform transform{};
};

}  // namespace bitmill
