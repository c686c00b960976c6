// Eigen's matrices, maps, blocks and expressions as X and Y. See docs/eigen.md.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <utility>

#include "bitmill/bitmill.hpp"
#include "bitmill/cpu/driver/context_state.hpp"

namespace bitmill {
namespace detail::eigen {

template <class T>
using Bare = std::remove_cvref_t<T>;

/// What views call a scalar type. The 16-bit ones have the same bits as Eigen's.
template <class Scalar>
using Element = std::conditional_t<
    std::is_same_v<Scalar, Eigen::half>, Half,
    std::conditional_t<std::is_same_v<Scalar, Eigen::bfloat16>, Bfloat16, Scalar>>;

// Some classes, such as VectorBlock, derive from the DenseBase of another.
template <class Derived>
void is_dense(const Eigen::DenseBase<Derived>&);

template <class T>
concept Dense = requires(const Bare<T>& matrix) {
  eigen::is_dense(matrix);
};

template <class T, class... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

template <class T>
concept Input = Dense<T> &&(OneOf<typename Bare<T>::Scalar, float, Eigen::half, Eigen::bfloat16>);

template <class T>
concept Output = Input<T> && !std::is_const_v<std::remove_reference_t<T>> &&
                 (int{Bare<T>::Flags} & Eigen::LvalueBit) != 0;

/// Whether it has data() and strides.
template <class T>
concept InMemory = Dense<T> &&(int{Bare<T>::Flags} & Eigen::DirectAccessBit) != 0;

template <class T>
inline constexpr bool is_column = Bare<T>::ColsAtCompileTime == 1;

constexpr std::size_t to_size(Eigen::Index index) { return static_cast<std::size_t>(index); }

/// Whether the elements of each row are neighbours, and the rows ascend without overlapping.
template <InMemory Matrix>
bool lies_in_rows(const Matrix& matrix) {
  return matrix.size() == 0 || ((matrix.cols() == 1 || matrix.colStride() == 1) &&
                                (matrix.rows() == 1 || matrix.rowStride() >= matrix.cols()));
}

template <InMemory Matrix>
auto rows_view(Matrix& matrix) {
  using Scalar = std::remove_pointer_t<decltype(matrix.data())>;
  using Mutable = Element<std::remove_const_t<Scalar>>;
  using T = std::conditional_t<std::is_const_v<Scalar>, const Mutable, Mutable>;
  const Eigen::Index stride = matrix.rows() > 1 ? matrix.rowStride() : matrix.cols();
  return MatrixView<T>{reinterpret_cast<T*>(matrix.data()), to_size(matrix.rows()),
                       to_size(matrix.cols()), to_size(stride)};
}

/// Whether the library is given the matrix as it lies. A null map is, so that it is refused.
template <Dense Matrix>
bool needs_no_copy(const Matrix& matrix) {
  if constexpr (InMemory<Matrix>) {
    return lies_in_rows(matrix) || matrix.data() == nullptr;
  } else {
    return false;
  }
}

template <class Matrix>
using RowMajorMap = Eigen::Map<
    Eigen::Matrix<typename Matrix::Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

/// `to = from`. Eigen would transpose a whole row or column at a time, and miss the cache at every
/// element of it.
template <class To, class From>
void copy(To& to, const From& from) {
  if constexpr (InMemory<To> && InMemory<From>) {
    constexpr Eigen::Index tile = 16;
    for (Eigen::Index i = 0; i < to.rows(); i += tile) {
      for (Eigen::Index j = 0; j < to.cols(); j += tile) {
        const Eigen::Index rows = (std::min)(tile, to.rows() - i);
        const Eigen::Index cols = (std::min)(tile, to.cols() - j);
        to.block(i, j, rows, cols) = from.block(i, j, rows, cols);
      }
    }
  } else {
    to = from;
  }
}

/// The bytes of a row-major copy, or 0 where none is needed.
template <Dense Matrix>
Result<std::size_t> copy_bytes(std::string_view what, const Matrix& matrix, std::size_t col_limit) {
  if (needs_no_copy(matrix)) return std::size_t{0};
  const std::size_t rows = to_size(matrix.rows()), cols = to_size(matrix.cols());
  if (Status shape = check_shape(what, rows, cols, col_limit); !shape.ok()) return shape;
  constexpr std::size_t element = sizeof(typename Matrix::Scalar);
  if (cols != 0 && rows > PTRDIFF_MAX / 2 / element / cols)
    return error(StatusCode::resource_exhausted, "cannot copy ", what, " of ", rows, " x ", cols);
  return round_up(rows * cols * element, cache_line);
}

/// The view of a matrix if it has one, and else of its copy.
template <class Matrix, class Copy>
auto view_or(Matrix& matrix, Copy& copy) {
  using View = decltype(rows_view(copy));
  if constexpr (InMemory<Matrix>) {
    if (needs_no_copy(matrix)) return View(rows_view(matrix));
  }
  return rows_view(copy);
}

/// Returns `run(memory)`. The product takes sole use of the context itself, so the context's buffer
/// is lent out for the while.
template <class Run>
Status with_staging(Context& context, std::size_t bytes, const Run& run) {
  if (bytes == 0) return run(nullptr);
  const auto state = checked_state(context);
  if (!state.ok()) return state.status();
  Buffer memory;
  const auto trade = [&] {
    std::swap(memory, (*state)->staging);
    return Status();
  };
  Status status = with_sole_use(**state, trade);
  if (!status.ok()) return status;
  status = memory.reserve(bytes);
  if (status.ok()) status = run(memory.data());
  static_cast<void>(with_sole_use(**state, trade));  // if it is busy now, the memory is freed
  return status;
}

/// Calls `product(x, y)` with views, of row-major copies where the strides allow none.
template <class X, class Y, class Product>
Status multiply_rows(Context& context, const X& x, Y& y, const Product& product) {
  const auto x_bytes = copy_bytes("X", x, max_cols);
  if (!x_bytes.ok()) return x_bytes.status();
  const auto y_bytes = copy_bytes("Y", y, max_rows);
  if (!y_bytes.ok()) return y_bytes.status();

  return with_staging(context, *x_bytes + *y_bytes, [&](std::byte* memory) {
    RowMajorMap<X> x_copy(reinterpret_cast<typename X::Scalar*>(memory), x.rows(), x.cols());
    RowMajorMap<Y> y_copy(reinterpret_cast<typename Y::Scalar*>(memory + *x_bytes), y.rows(),
                          y.cols());
    if (*x_bytes != 0) eigen::copy(x_copy, x);
    Status status = product(view_or(x, std::as_const(x_copy)), view_or(y, y_copy));
    if (status.ok() && *y_bytes != 0) eigen::copy(y, y_copy);
    return status;
  });
}

/// A column vector is one token, unless the shapes fit as they are.
template <class X, class Y, class Product>
Status multiply(Context& context, const X& x, std::size_t k, Y& y, const Product& product) {
  const auto from = [&](const auto& tokens) {
    if constexpr (is_column<Y>) {
      if (auto row = y.transpose(); tokens.rows() == 1)
        return multiply_rows(context, tokens, row, product);
    }
    return multiply_rows(context, tokens, y, product);
  };
  if constexpr (is_column<X>) {
    if (k != 1) return from(x.transpose());
  }
  return from(x);
}

template <class W>
std::size_t cols_of(const W& w) {
  if constexpr (std::is_same_v<W, WeightsView>) {
    return w.cols;
  } else {
    return w.cols();
  }
}

}  // namespace detail::eigen

/// Borrows a matrix whose rows lie in place, for the calls that take views. A column vector gives
/// one row. It never copies: other strides are an error.
template <detail::eigen::InMemory Matrix>
auto as_view(Matrix&& matrix) -> Result<decltype(detail::eigen::rows_view(matrix))> {
  using Bare = std::remove_cvref_t<Matrix>;
  static_assert(std::is_reference_v<Matrix> || !std::is_same_v<Bare, typename Bare::PlainObject>,
                "the view would outlive this temporary matrix");
  const auto checked = [](auto&& rows) -> Result<decltype(detail::eigen::rows_view(matrix))> {
    if (detail::eigen::lies_in_rows(rows)) return detail::eigen::rows_view(rows);
    return detail::invalid_argument("a matrix of ", rows.rows(), " x ", rows.cols(), " with rows ",
                                    rows.rowStride(), " and columns ", rows.colStride(),
                                    " elements apart has no row-major view");
  };
  if constexpr (detail::eigen::is_column<Matrix>) {
    return checked(matrix.transpose());
  } else {
    return checked(matrix);
  }
}

}  // namespace bitmill

namespace BITMILL_PUBLIC {

/// Y[M,N] = X[M,K] * transpose(W). Y is not resized, and a refused call leaves it untouched.
template <Format... Formats, detail::eigen::Input X, detail::WeightsKind W, detail::eigen::Output Y>
Status matmul(Context& context, const X& x, const W& w, Y&& y, MatmulOptions options = {}) {
  return detail::eigen::multiply(context, x, detail::eigen::cols_of(w), y,
                                 [&](auto x_view, auto y_view) {
                                   return matmul<Formats...>(context, x_view, w, y_view, options);
                                 });
}

/// The same on one ternary kernel.
template <TernaryKernelPolicy Kernel, detail::eigen::Input X, detail::eigen::Output Y>
Status matmul(Context& context, const X& x, const TernaryWeights& w, Y&& y,
              MatmulOptions options = {}) {
  return detail::eigen::multiply(context, x, w.cols(), y, [&](auto x_view, auto y_view) {
    return matmul<Kernel>(context, x_view, w, y_view, options);
  });
}

}  // namespace BITMILL_PUBLIC
