// Choosing among the ternary kernels whose data exist.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

#include "bitmill/cpu/ternary/costs.hpp"
#include "bitmill/cpu/ternary/policies.hpp"

namespace bitmill::detail {

inline TernaryKernel cheapest_kernel(Isa isa, const TernaryWeights& w, std::size_t m,
                                     Activations activations) {
  m = (std::max)(m, std::size_t{1});
  const auto tokens = static_cast<double>(m);
  const TernaryCosts costs = ternary_costs(isa);
  const CellCosts& dense = activations == Activations::f32 ? costs.floats : costs.bytes;

  TernaryKernel best = DenseKernel::id;
  double least = dense.at(tokens);
  const auto consider = [&]<TernaryKernelPolicy Kernel>(Kernel, double cost) {
    if (!Kernel::takes(activations) || !Kernel::has_data(w) || cost >= least) return;
    best = Kernel::id;
    least = cost;
  };
  consider(PopcountKernel(), costs.bits.at(tokens));
  consider(PlaneSkippingKernel(), dense.skipping(tokens, TernaryAccess::data(w)));
  consider(IndexListKernel(), costs.lists(m, w.sparsity()));
  consider(TableKernel(), costs.tables(m, w.rows(), activations));
  return best;
}

/// What a ternary product runs on. Neither is `automatic`.
struct TernaryChoice {
  TernaryKernel kernel;
  Activations activations;
};

inline Result<TernaryChoice> checked_choice(Isa isa, const TernaryWeights& w, std::size_t m,
                                            const MatmulOptions& options) {
  const Activations activations =
      options.activations == Activations::automatic ? Activations::f32 : options.activations;
  if (name(activations) == "unknown") {
    return invalid_argument("there is no kind of activations numbered ",
                            static_cast<int>(activations));
  }
  if (Status status = check_threshold("ternary_threshold", options.ternary_threshold); !status.ok())
    return status;

  const TernaryChoice forced{options.ternary_kernel, activations};
  switch (forced.kernel) {
    case TernaryKernel::automatic:
      return TernaryChoice{cheapest_kernel(isa, w, m, activations), activations};
    case TernaryKernel::dense:
    case TernaryKernel::tables: return forced;
    case TernaryKernel::popcount:
      if (PopcountKernel::takes(activations)) return forced;
      return invalid_argument("the popcount kernel takes ternary activations, not ",
                              name(activations));
    case TernaryKernel::plane_skipping:
      if (PlaneSkippingKernel::has_data(w)) return forced;
      return invalid_argument(
          "the plane_skipping kernel needs weights made with enable_plane_skipping and "
          "enable_dim_metadata");
    case TernaryKernel::index_lists:
      if (IndexListKernel::has_data(w)) return forced;
      return invalid_argument(
          "the index_lists kernel has no lists: the weights have a sparsity of ",
          std::to_string(w.sparsity()), ", below their sparsity_threshold of ",
          std::to_string(w.config().sparsity_threshold));
  }
  return invalid_argument("there is no ternary kernel numbered ", static_cast<int>(forced.kernel));
}

}  // namespace bitmill::detail
