// The front door: Y[M,N] = X[M,K] * transpose(W[N,K]).
//
// Every function here is a template, so a file compiles only the kernels that it can reach.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <type_traits>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/lone_product.hpp"
#include "bitmill/cpu/matmul_checks.hpp"
#include "bitmill/cpu/straddling_product.hpp"
#include "bitmill/cpu/targets.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

using KernelFinder = const KernelSet& (*)(Isa isa, bool int8);

/// Null for an unknown format, which the checks refuse before it is called.
template <class Deferred>
KernelFinder finder_for(Format format) {
  if (!format_info(format)) return nullptr;
  return visit_format(format,
                      [](auto f) -> KernelFinder { return kernels_for<f.value, Storage::plain>; });
}

/// `MayStraddle` is whether the weights may be I2_S.
template <bool MayStraddle>
Status run_product(ContextState& state, const Operands& in, [[maybe_unused]] std::size_t period,
                   const KernelSet& kernels) {
  if constexpr (MayStraddle) {
    if (period > 1) return StraddlingProduct(in, period, kernels).run(state);
  }
  return LoneProduct(in, kernels).run(state);
}

/// Finishes the checks, and calls `run(state, operands, kernels)` if there is work to do.
template <class Run>
Status multiply(Context& context, const Result<Operands>& in, Format format,
                const MatmulOptions& options, KernelFinder find_kernels, const Run& run) {
  const auto state = checked_state(context);
  if (!state.ok()) return state.status();
  if (!in.ok()) return in.status();
  const auto activations = checked_activations(format, options);
  if (!activations.ok()) return activations.status();

  if (in->y.empty()) return {};
  if (in->w.cols == 0) return clear(in->y);

  const Isa isa = isa_for_tokens(context.isa(), in->x.count);
  const KernelSet& kernels = find_kernels(isa, *activations == Activations::int8);
  return with_sole_use(**state, [&] { return run(**state, *in, kernels); });
}

template <bool MayStraddle>
Status multiply_in_place(Context& context, BatchView<const float> x, const WeightsView& w,
                         BatchView<float> y, const MatmulOptions& options,
                         KernelFinder find_kernels) {
  return multiply(context, checked_operands(x, w, y), w.format, options, find_kernels,
                  [&](ContextState& state, const Operands& in, const KernelSet& kernels) {
                    return run_product<MayStraddle>(state, in, row_period(w), kernels);
                  });
}

}  // namespace BITMILL_FLAGS_NAMESPACE

/// Deducing this keeps braced arguments, which could make either kind of view, to MatrixView.
template <class T>
concept FloatInput = std::same_as<const T, const float>;

template <class T>
constexpr BatchView<const float> as_input(BatchView<T> x) {
  return {x.data, x.batch, x.seq, x.cols, x.stride, x.batch_stride};
}

}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Multiplies [batch, seq, K] activations into [batch, seq, N], by weights of any format.
template <detail::FloatInput T>
Status matmul(Context& context, BatchView<T> x, const WeightsView& w, BatchView<float> y,
              MatmulOptions options = {}) {
  return detail::multiply_in_place<true>(context, detail::as_input(x), w, y, options,
                                         detail::finder_for<void>(w.format));
}

/// The same, compiling the kernels of one format only.
template <Format F, detail::FloatInput T>
Status matmul(Context& context, BatchView<T> x, const WeightsView& w, BatchView<float> y,
              MatmulOptions options = {}) {
  static_assert(detail::Registered<F>, "not one of formats()");
  if (w.format != F) return detail::wrong_format(F, w.format);
  return detail::multiply_in_place<F == Format::I2_S>(
      context, detail::as_input(x), w, y, options, detail::kernels_for<F, detail::Storage::plain>);
}

/// Overwrites Y with the product, by weights of any format. A refused call leaves Y untouched.
template <std::same_as<WeightsView> W = WeightsView>
Status matmul(Context& context, MatrixView<const float> x, const W& w, MatrixView<float> y,
              MatmulOptions options = {}) {
  return matmul(context, detail::as_batch(x), w, detail::as_batch(y), options);
}

/// The same, compiling the kernels of one format only.
template <Format F>
Status matmul(Context& context, MatrixView<const float> x, const WeightsView& w,
              MatrixView<float> y, MatmulOptions options = {}) {
  return matmul<F>(context, detail::as_batch(x), w, detail::as_batch(y), options);
}

}  // namespace BITMILL_FLAGS_NAMESPACE

/// The kernel that matmul would use for `m` rows of X. Asking compiles no kernel.
inline Result<KernelInfo> which_kernel(const Context& context, std::size_t m, const WeightsView& w,
                                       MatmulOptions options = {}) {
  if (const auto rows = detail::checked_rows(w); !rows.ok()) return rows.status();
  return detail::describe_kernel(context, m, w.cols, w.format, detail::Storage::plain, options);
}

}  // namespace bitmill
