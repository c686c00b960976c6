// The front door for PackedWeights.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>

#include "bitmill/cpu/matmul.hpp"
#include "bitmill/cpu/packed_weights.hpp"

namespace bitmill {
namespace detail {

/// Where rows are bundled, `w` has only the whole bundles.
inline Result<Operands> checked_operands(BatchView<const float> x, const PackedWeights& w,
                                         BatchView<float> y) {
  const auto sides = checked_sides(x, w.rows(), w.cols(), y);
  if (!sides.ok()) return sides.status();
  const auto bytes = w.bytes();
  if (overlap({bytes.data(), 1, bytes.size(), bytes.size()}, sides->y))
    return invalid_argument("Y overlaps W");

  const PackedShape& shape = PackedAccess::shape(w);
  const std::size_t together = rows_together(shape.storage);
  const std::size_t length = together * shape.length;
  const InputRows rows{bytes.data(), shape.rows / shape.period / together, length, length};
  return Operands{sides->x, rows, sides->y, shape.cols, shape.scale};
}

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Compiles the kernels for every storage that pack() may give the format.
template <Format F>
KernelFinder packed_finder([[maybe_unused]] Storage storage) {
  if constexpr (layout_of<F>.codes == Codes::floats) {
    return kernels_for<F, Storage::plain>;
  } else {
    if constexpr (F == Format::I2_S) {
      if (storage == Storage::plain) return kernels_for<F, Storage::plain>;
    }
    if constexpr (Expandable<F>) {
      if (storage == Storage::expanded) return kernels_for<F, Storage::expanded>;
    }
    return kernels_for<F, Storage::bundled>;
  }
}

/// The rows after the last whole bundle are made one for the time of the product.
inline Status run_bundled(ContextState& state, Operands in, const PackedShape& shape,
                          const KernelSet& kernels) {
  in.last_rows = shape.rows % bundle_rows;
  if (in.last_rows != 0) {
    if (Status status = state.copies.reserve(in.w.length); !status.ok()) return status;
    std::memset(state.copies.data(), 0, in.w.length);
    for (std::size_t row = 0; row < in.last_rows; ++row)
      bundle_row(BlockCut(shape.block), in.w[in.w.count] + row * shape.length, shape.length, row,
                 state.copies.data());
    in.last_bundle = state.copies.data();
  }
  return Product(in, kernels).run(state);
}

template <bool MayStraddle>
Status multiply_packed(Context& context, BatchView<const float> x, const PackedWeights& w,
                       BatchView<float> y, const MatmulOptions& options,
                       KernelFinder find_kernels) {
  const PackedShape& shape = PackedAccess::shape(w);
  return multiply(context, checked_operands(x, w, y), shape.format, options, find_kernels,
                  [&](ContextState& state, const Operands& in, const KernelSet& kernels) {
                    if (shape.storage != Storage::plain)
                      return run_bundled(state, in, shape, kernels);
                    return run_plain<MayStraddle>(state, in, shape.period, kernels);
                  });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Multiplies [batch, seq, K] activations into [batch, seq, N], by packed weights of any format.
template <detail::FloatInput T>
Status matmul(Context& context, BatchView<T> x, const PackedWeights& w, BatchView<float> y,
              MatmulOptions options = {}) {
  const detail::KernelFinder finder = detail::visit_format(w.format(), [&](auto format) {
    return detail::packed_finder<format.value>(detail::PackedAccess::shape(w).storage);
  });
  return detail::multiply_packed<true>(context, detail::as_input(x), w, y, options, finder);
}

/// The same, compiling the kernels of one format only.
template <Format F, detail::FloatInput T>
Status matmul(Context& context, BatchView<T> x, const PackedWeights& w, BatchView<float> y,
              MatmulOptions options = {}) {
  static_assert(detail::Registered<F>, "not one of formats()");
  if (w.format() != F) return detail::wrong_format(F, w.format());
  return detail::multiply_packed<F == Format::I2_S>(
      context, detail::as_input(x), w, y, options,
      detail::packed_finder<F>(detail::PackedAccess::shape(w).storage));
}

/// Overwrites Y with the product, by packed weights of any format. A refused call leaves Y
/// untouched.
template <std::same_as<PackedWeights> W>
Status matmul(Context& context, MatrixView<const float> x, const W& w, MatrixView<float> y,
              MatmulOptions options = {}) {
  return matmul(context, detail::as_batch(x), w, detail::as_batch(y), options);
}

/// The same, compiling the kernels of one format only.
template <Format F, std::same_as<PackedWeights> W>
Status matmul(Context& context, MatrixView<const float> x, const W& w, MatrixView<float> y,
              MatmulOptions options = {}) {
  return matmul<F>(context, detail::as_batch(x), w, detail::as_batch(y), options);
}

}  // namespace BITMILL_FLAGS_NAMESPACE

/// The kernel that matmul would use for `m` rows of X. Asking compiles no kernel.
inline Result<KernelInfo> which_kernel(const Context& context, std::size_t m,
                                       const PackedWeights& w, MatmulOptions options = {}) {
  return detail::describe_kernel(context, m, w.cols(), w.format(), options);
}

}  // namespace bitmill
