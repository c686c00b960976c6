// The ternary kernels, as types for matmul<Kernel>.
#pragma once

#include <concepts>
#include <string_view>

#include "bitmill/core/options.hpp"
#include "bitmill/ternary/weights.hpp"

namespace bitmill {

template <class Kernel>
concept TernaryKernelPolicy = requires(const TernaryWeights& w, Activations activations) {
  { Kernel::id } -> std::convertible_to<TernaryKernel>;
  { Kernel::takes(activations) } -> std::same_as<bool>;
  { Kernel::has_data(w) } -> std::same_as<bool>;
};

/// Multiplies every weight: as bytes for `int8` and `ternary`, as floats for `f32`.
struct DenseKernel {
  static constexpr TernaryKernel id = TernaryKernel::dense;
  static constexpr bool takes(Activations) { return true; }
  static bool has_data(const TernaryWeights&) { return true; }
};

/// Counts the bits on which the planes of X and W agree and disagree.
struct PopcountKernel {
  static constexpr TernaryKernel id = TernaryKernel::popcount;
  static constexpr bool takes(Activations activations) {
    return activations == Activations::ternary;
  }
  static bool has_data(const TernaryWeights&) { return true; }
};

/// The dense kernel on those tiles only that are not empty: for zeros in blocks.
struct PlaneSkippingKernel {
  static constexpr TernaryKernel id = TernaryKernel::plane_skipping;
  static constexpr bool takes(Activations) { return true; }
  static bool has_data(const TernaryWeights& w) {
    return detail::TernaryAccess::data(w).can_skip();
  }
};

/// Adds and subtracts the activations that non-zero weights point to: for scattered zeros.
struct IndexListKernel {
  static constexpr TernaryKernel id = TernaryKernel::index_lists;
  static constexpr bool takes(Activations) { return true; }
  static bool has_data(const TernaryWeights& w) { return w.has_index_lists(); }
};

/// Looks up sums of four activations in tables that many rows of W share: for many tokens.
struct TableKernel {
  static constexpr TernaryKernel id = TernaryKernel::tables;
  static constexpr bool takes(Activations) { return true; }
  static bool has_data(const TernaryWeights&) { return true; }
};

}  // namespace bitmill
