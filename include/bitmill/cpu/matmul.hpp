// The front door for products on a context: Y[M,N] = X[M,K] * transpose(W[N,K]).
//
// Each call only gathers its arguments for driver/job.hpp. A refused call leaves every Y untouched.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "bitmill/cpu/driver/job.hpp"

namespace bitmill {

/// The kernel that a product runs on.
struct KernelInfo {
  Isa isa;
  Activations activations;  ///< Never `automatic`.
  std::string_view method;  ///< "streaming", "blocked", or the name of a TernaryKernel.

  /// For example "avx2/int8/streaming".
  std::string name() const {
    return std::string(bitmill::name(isa))
        .append("/")
        .append(bitmill::name(activations))
        .append("/")
        .append(method);
  }
};

}  // namespace bitmill

namespace BITMILL_DETAIL {

template <class X>
concept InputKind = std::convertible_to<const X&, AnyInput>;

/// What a Y in braces is: floats, in a batch where X is one.
template <class X>
struct BracedY {
  using View = MatrixView<float>;
};
template <class T>
struct BracedY<BatchView<T>> {
  using View = BatchView<float>;
};

inline Status run_plain(Context& context, const InputSource& x, const Projection& projection,
                        const MatmulOptions& options) {
  return run_job(context, {x, {&projection, 1}, nullptr, options, true});
}

inline Status run_sums(Context& context, const PlanesView& x, const AnyWeights& w,
                       MatrixView<std::int32_t> sums, TernaryKernel kernel) {
  // The loops write the bits of integers where they would write floats.
  const MatrixView<float> y{reinterpret_cast<float*>(sums.data), sums.rows, sums.cols, sums.stride};
  return run_plain(context, {.planes = &x}, {w, y}, {Activations::ternary, 0, kernel});
}

BITMILL_ENTRY Result<KernelInfo> planned_kernel(const Context& context, std::size_t m,
                                                const Result<Operand>& w, MatmulOptions options);

#if BITMILL_DEFINES

BITMILL_ENTRY Result<KernelInfo> planned_kernel(const Context& context, std::size_t m,
                                                const Result<Operand>& w, MatmulOptions options) {
  const auto state = checked_state(context);
  if (!state.ok()) return state.status();
  Plan plan;
  Status status = check_shape("X", m, 0, max_cols);
  if (status.ok())
    status = make_plan(w, {context.isa(), &(*state)->tuning, context.threads(), options, m}, plan);
  if (!status.ok()) return status;
  return KernelInfo{plan.isa, plan.options.activations, plan.method(m)};
}

#endif

}  // namespace BITMILL_DETAIL

namespace BITMILL_PUBLIC {

/// Overwrites Y with the product. X is a MatrixView or BatchView of float, Half or Bfloat16, or
/// PreparedActivations, and Y is such a view. W is a WeightsView, PackedWeights or TernaryWeights.
/// Where formats are listed, it compiles the kernels of no other.
template <Format... Formats, detail::InputKind X = MatrixView<const float>,
          detail::WeightsKind W = WeightsView,
          detail::OutputView Y = typename detail::BracedY<X>::View>
Status matmul(Context& context, const X& x, const W& w, const Y& y, MatmulOptions options = {}) {
  return detail::run_plain(context, detail::ViewAccess::view(AnyInput(x)),
                           {AnyWeights::of<Formats...>(w), y}, options);
}

/// The same on one ternary kernel, compiling no other.
template <TernaryKernelPolicy Kernel, detail::InputKind X = MatrixView<const float>,
          detail::OutputView Y = typename detail::BracedY<X>::View>
Status matmul(Context& context, const X& x, const TernaryWeights& w, const Y& y,
              MatmulOptions options = {}) {
  if (options.ternary_kernel != TernaryKernel::automatic && options.ternary_kernel != Kernel::id) {
    return detail::invalid_argument("the options force ", name(options.ternary_kernel),
                                    " but the call compiles only ", name(Kernel::id));
  }
  options.ternary_kernel = Kernel::id;
  return detail::run_plain(context, detail::ViewAccess::view(AnyInput(x)),
                           {detail::WeightsAccess::on_kernel<Kernel::id>(w), y}, options);
}

/// Runs up to `max_projections` products over one X. X is rounded once for each length of block
/// among the weights, and the threads share all the work in one loop.
inline Status matmul(Context& context, const AnyInput& x, detail::ListOf<Projection> projections,
                     MatmulOptions options = {}) {
  return detail::run_job(context, {detail::ViewAccess::view(x), projections, nullptr, options});
}

/// The same for a mixture of experts. Each W, gate and bias has the experts stacked in its rows.
/// X has a row for each token or for each id, and Y one for each id unless the experts are summed.
inline Status matmul_experts(Context& context, const AnyInput& x, const Routing& routing,
                             detail::ListOf<Projection> projections, MatmulOptions options = {}) {
  return detail::run_job(context, {detail::ViewAccess::view(x), projections, &routing, options});
}

/// The exact sums of trit products, for planes that the caller made. No scale is applied.
template <std::same_as<TernaryWeights> W>
Status matmul_sums(Context& context, const PlanesView& x, const W& w, MatrixView<std::int32_t> sums,
                   TernaryKernel kernel = TernaryKernel::automatic) {
  return detail::run_sums(context, x, w, sums, kernel);
}

/// The same on one kernel, compiling no other.
template <TernaryKernelPolicy Kernel>
Status matmul_sums(Context& context, const PlanesView& x, const TernaryWeights& w,
                   MatrixView<std::int32_t> sums) {
  return detail::run_sums(context, x, detail::WeightsAccess::on_kernel<Kernel::id>(w), sums,
                          Kernel::id);
}

/// What the plan for `m` rows of X names. Asking compiles no kernel.
template <detail::WeightsKind W = WeightsView>
Result<KernelInfo> which_kernel(const Context& context, std::size_t m, const W& w,
                                MatmulOptions options = {}) {
  return detail::planned_kernel(context, m, detail::operand_of(w), options);
}

}  // namespace BITMILL_PUBLIC
