// The front door for PackedWeights.
#pragma once

#include <concepts>
#include <cstddef>

#include "bitmill/cpu/matmul.hpp"
#include "bitmill/cpu/packed_weights.hpp"

namespace bitmill {
namespace detail {

inline Result<Operands> checked_operands(BatchView<const float> x, const PackedWeights& w,
                                         BatchView<float> y) {
  const auto sides = checked_sides(x, w.rows(), w.cols(), y);
  if (!sides.ok()) return sides.status();
  if (overlap(as_row(w.bytes()), sides->y)) return invalid_argument("Y overlaps W");
  return Operands{sides->x, PackedAccess::shape(w).stored_at(w.bytes().data()), sides->y};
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

template <class Deferred>
KernelFinder packed_finder_for(Format format, Storage storage) {
  return visit_format(format, [&](auto f) { return packed_finder<f.value>(storage); });
}

template <bool MayStraddle>
Status multiply_packed(Context& context, BatchView<const float> x, const PackedWeights& w,
                       BatchView<float> y, const MatmulOptions& options,
                       KernelFinder find_kernels) {
  const PackedShape& shape = PackedAccess::shape(w);
  if (Status status = check_no_expert_scales(shape.expert_scales); !status.ok()) return status;
  return multiply(context, checked_operands(x, w, y), shape.format, options, find_kernels,
                  [&](ContextState& state, const Operands& in, const KernelSet& kernels) {
                    return run_product<MayStraddle>(state, in, shape.period, kernels);
                  });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Multiplies [batch, seq, K] activations into [batch, seq, N], by packed weights of any format.
template <detail::FloatInput T>
Status matmul(Context& context, BatchView<T> x, const PackedWeights& w, BatchView<float> y,
              MatmulOptions options = {}) {
  const detail::KernelFinder finder =
      detail::packed_finder_for<void>(w.format(), detail::PackedAccess::shape(w).storage);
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
  return detail::describe_kernel(context, m, w.cols(), w.format(),
                                 detail::PackedAccess::shape(w).storage, options);
}

}  // namespace bitmill
