// The front door for TernaryWeights.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/cpu/matmul.hpp"
#include "bitmill/cpu/ternary/dispatch.hpp"
#include "bitmill/cpu/ternary/product.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

/// The policies that a call may run, and so compiles.
template <TernaryKernelPolicy... Kernels>
struct KernelList {
  static const TritKernels* find(Isa isa, TernaryChoice choice) {
    const TritKernels* found = nullptr;
    ((found = choice.kernel == Kernels::id ? &trit_kernels_for<Kernels::id>(isa, choice.activations)
                                           : found),
     ...);
    return found;
  }

  /// With only one policy, that one is forced.
  static Result<MatmulOptions> narrow(MatmulOptions options) {
    if constexpr (sizeof...(Kernels) == 1) {
      constexpr TernaryKernel only = (Kernels::id, ...);
      if (options.ternary_kernel != TernaryKernel::automatic && options.ternary_kernel != only) {
        return invalid_argument("the options force ", name(options.ternary_kernel),
                                " but the call compiles only ", name(only));
      }
      options.ternary_kernel = only;
    }
    return options;
  }
};

template <class Deferred>
struct AllKernels
    : KernelList<DenseKernel, PopcountKernel, PlaneSkippingKernel, IndexListKernel, TableKernel> {};

template <class Deferred>
const TritKernels* find_trit_kernels(Isa isa, TernaryChoice choice) {
  return AllKernels<Deferred>::find(isa, choice);
}

template <class List>
Status multiply_ternary(Context& context, TernaryInput x, const TernaryWeights& w,
                        const OutputRows& y, const MatmulOptions& asked) {
  const auto state = checked_state(context);
  if (!state.ok()) return state.status();
  const auto options = List::narrow(asked);
  if (!options.ok()) return options.status();
  const auto choice = checked_choice(context.isa(), w, x.count(), *options);
  if (!choice.ok()) return choice.status();

  if (y.empty()) return {};
  if (w.cols() == 0) return clear(y);
  x.activations = choice->activations;
  const TritKernels& kernels = *List::find(context.isa(), *choice);
  return with_sole_use(**state, [&] {
    return run_ternary(**state, x, TernaryAccess::data(w), y, choice->kernel, kernels);
  });
}

template <class List>
Status multiply_activations(Context& context, BatchView<const float> x, const TernaryWeights& w,
                            BatchView<float> y, const MatmulOptions& options) {
  const auto sides = checked_sides(x, w.rows(), w.cols(), y);
  if (!sides.ok()) return sides.status();
  return multiply_ternary<List>(context, {sides->x, options.activations, options.ternary_threshold},
                                w, sides->y, options);
}

template <class List>
Status multiply_planes(Context& context, const PlanesView& x, const TernaryWeights& w,
                       MatrixView<std::int32_t> sums, TernaryKernel kernel) {
  if (x.cols != w.cols())
    return invalid_argument("X has ", x.cols, " columns but W has ", w.cols());
  if (Status status = check_planes("X", x); !status.ok()) return status;
  // Each plane passes as a matrix of words against Y, which also shows that they do not overlap.
  const std::size_t words = words_for(x.cols);
  Result<Sides> sides = Sides{};
  for (const auto plane : {x.plus, x.minus}) {
    sides = checked_sides(as_batch<const std::uint32_t>({plane.data(), x.rows, words}), w.rows(),
                          words, as_batch(sums));
    if (!sides.ok()) return sides.status();
  }
  return multiply_ternary<List>(context, {{}, Activations::ternary, 0, &x}, w, sides->y,
                                {Activations::ternary, 0, kernel});
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Multiplies [batch, seq, K] activations into [batch, seq, N], on the kernel that suits best.
template <detail::FloatInput T>
Status matmul(Context& context, BatchView<T> x, const TernaryWeights& w, BatchView<float> y,
              MatmulOptions options = {}) {
  return detail::multiply_activations<detail::AllKernels<T>>(context, detail::as_input(x), w, y,
                                                             options);
}

/// The same on one kernel, compiling no other.
template <TernaryKernelPolicy Kernel, detail::FloatInput T>
Status matmul(Context& context, BatchView<T> x, const TernaryWeights& w, BatchView<float> y,
              MatmulOptions options = {}) {
  return detail::multiply_activations<detail::KernelList<Kernel>>(context, detail::as_input(x), w,
                                                                  y, options);
}

/// Overwrites Y with the product, on the kernel that suits best. A refused call leaves Y untouched.
template <std::same_as<TernaryWeights> W>
Status matmul(Context& context, MatrixView<const float> x, const W& w, MatrixView<float> y,
              MatmulOptions options = {}) {
  return matmul(context, detail::as_batch(x), w, detail::as_batch(y), options);
}

/// The same on one kernel, compiling no other.
template <TernaryKernelPolicy Kernel>
Status matmul(Context& context, MatrixView<const float> x, const TernaryWeights& w,
              MatrixView<float> y, MatmulOptions options = {}) {
  return matmul<Kernel>(context, detail::as_batch(x), w, detail::as_batch(y), options);
}

/// The exact sums of trit products, for planes that the caller made. No scale is applied.
template <std::same_as<TernaryWeights> W>
Status matmul_sums(Context& context, const PlanesView& x, const W& w, MatrixView<std::int32_t> sums,
                   TernaryKernel kernel = TernaryKernel::automatic) {
  return detail::multiply_planes<detail::AllKernels<W>>(context, x, w, sums, kernel);
}

/// The same on one kernel, compiling no other.
template <TernaryKernelPolicy Kernel>
Status matmul_sums(Context& context, const PlanesView& x, const TernaryWeights& w,
                   MatrixView<std::int32_t> sums) {
  return detail::multiply_planes<detail::KernelList<Kernel>>(context, x, w, sums, Kernel::id);
}

}  // namespace BITMILL_FLAGS_NAMESPACE

/// The kernel that matmul would use for `m` rows of X. Its `method` is a TernaryKernel's name.
inline Result<KernelInfo> which_kernel(const Context& context, std::size_t m,
                                       const TernaryWeights& w, MatmulOptions options = {}) {
  if (const auto state = detail::checked_state(context); !state.ok()) return state.status();
  if (Status shape = detail::check_shape("X", m, w.cols(), max_cols); !shape.ok()) return shape;
  const auto choice = detail::checked_choice(context.isa(), w, m, options);
  if (!choice.ok()) return choice.status();
  return KernelInfo{context.isa(), choice->activations, name(choice->kernel)};
}

}  // namespace bitmill
