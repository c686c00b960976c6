// Choosing among the ternary kernels whose data exist.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>

#include "bitmill/cpu/isa.hpp"
#include "bitmill/cpu/kernels/ternary/kernel.hpp"
#include "bitmill/cpu/tuning/tuning.hpp"
#include "bitmill/ternary/builder.hpp"

namespace bitmill::detail {

/// For `m` tokens by `n` of the rows.
inline TernaryKernel cheapest_kernel(const TernaryData& w, Activations activations, Isa isa,
                                     const TernaryTuning& tuning, std::size_t m, std::size_t n) {
  m = (std::max)(m, std::size_t{1});
  const auto tokens = static_cast<double>(m);
  const TernaryCosts& costs = is_avx512(isa) ? tuning.wide : tuning.narrow;
  const CellCosts& dense = activations == Activations::f32 ? costs.floats
                           : has_quad_dots(isa)            ? costs.bytes
                                                           : costs.byte_pairs;
  TernaryKernel best = TernaryKernel::dense;
  const bool takes_two = has_wide_dots(isa) && activations != Activations::f32 && m > 2;
  double least = (std::max)(dense.memory, dense.work(tokens) * (takes_two ? tuning.of_two : 1));
  const auto consider = [&](TernaryKernel kernel, double cost) {
    if (cost >= least) return;
    best = kernel;
    least = cost;
  };
  if (activations == Activations::ternary) consider(TernaryKernel::popcount, costs.bits.at(tokens));
  if (w.can_skip()) {
    consider(TernaryKernel::plane_skipping,
             dense.skipping(tokens, 1 - w.activity.empty_share(), w.compact.built()));
  }
  if (w.lists.built()) consider(TernaryKernel::index_lists, costs.lists(m, w.sparsity));
  consider(TernaryKernel::tables, costs.tables(m, n, tuning.table_nc, table_fields(activations)));
  return best;
}

/// The one that the options force, or else the cheapest. Their activations are not `automatic`.
inline Result<TernaryKernel> choose_ternary_kernel(const TernaryData& w,
                                                   const MatmulOptions& options, Isa isa,
                                                   const TernaryTuning& tuning, std::size_t m,
                                                   std::size_t n) {
  if (Status status = check_threshold("ternary_threshold", options.ternary_threshold); !status.ok())
    return status;
  const TernaryKernel forced = options.ternary_kernel;
  switch (forced) {
    case TernaryKernel::automatic:
      return cheapest_kernel(w, options.activations, isa, tuning, m, n);
    case TernaryKernel::dense:
    case TernaryKernel::tables: return forced;
    case TernaryKernel::popcount:
      if (options.activations == Activations::ternary) return forced;
      return invalid_argument("the popcount kernel takes ternary activations, not ",
                              name(options.activations));
    case TernaryKernel::plane_skipping:
      if (w.can_skip()) return forced;
      return invalid_argument(
          "the plane_skipping kernel needs weights made with enable_plane_skipping and "
          "enable_dim_metadata");
    case TernaryKernel::index_lists:
      if (w.lists.built()) return forced;
      return invalid_argument(
          "the index_lists kernel has no lists: the weights have a sparsity of ",
          std::to_string(w.sparsity), ", below their sparsity_threshold of ",
          std::to_string(w.config.sparsity_threshold));
  }
  return invalid_argument("there is no ternary kernel numbered ", static_cast<int>(forced));
}

}  // namespace bitmill::detail
