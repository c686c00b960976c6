// Choosing among the ternary kernels whose data exist.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string>

#include "bitmill/cpu/ternary/blocking.hpp"
#include "bitmill/cpu/ternary/policies.hpp"

namespace bitmill::detail {

/// Nanoseconds for 1000 weights, on two Zen 3 cores with AVX2. Only their ratios matter.
/// `./dev bench dispatch` shows how well they fit a machine.
struct TernaryCosts {
  double memory;  ///< Reading the weights, which overlaps the rest.
  double decode;  ///< Once. Up to two tokens decode for themselves instead,
  double fused;   ///< at this much each.
  double token;

  constexpr double work(double m) const { return m <= 2 ? fused * m : decode + token * m; }
  constexpr double at(double m) const { return (std::max)(memory, work(m)); }
};

inline constexpr TernaryCosts byte_costs{11, 4, 6, 5.4};
inline constexpr TernaryCosts float_costs{11, 45, 30, 13.6};
inline constexpr TernaryCosts popcount_costs{15, 11, 9, 3.6};

/// Where has_quad_dots. These are estimates, from the counts of instructions.
inline constexpr TernaryCosts quad_byte_costs{11, 4, 4.5, 2.7};
inline constexpr TernaryCosts quad_popcount_costs{15, 11, 9, 2.5};

inline double skipping_cost(const TernaryCosts& dense, double m, const TernaryData& w) {
  const double active = 1 - w.activity.empty_share();
  // Without the compact copy, cells are looked up in the bitmaps and fetched one by one.
  if (!w.compact.built())
    return (std::max)(9 + 7 * active, 5 * active + dense.work(m) * (0.04 + active));
  return dense.at(m) * (0.07 + active);
}

/// A pass over the lists serves up to 64 tokens, in vectors of 8.
inline double list_cost(std::size_t m, double sparsity) {
  const auto vectors =
      static_cast<double>(std::bit_ceil(ceil_div((std::min<std::size_t>)(m, 64), 8)));
  const double pass = 10 + 4.7 * vectors + (1 - sparsity) * (580 + 115 * vectors);
  return pass * static_cast<double>(ceil_div(m, 64));
}

/// A pass over W serves a whole block of tokens. Building its tables takes as long as 300 rows, and
/// a lone block builds them in each thread.
inline double table_cost(std::size_t m, std::size_t n, Activations activations) {
  const std::size_t fields = table_fields(activations);
  const std::size_t blocks = ceil_div(m, fields * line_words);
  const auto rows =
      static_cast<double>(std::clamp<std::size_t>(blocks == 1 ? n / 2 : n, 1, table_rows));
  return static_cast<double>(blocks) * (112 + 12 * static_cast<double>(fields)) * (1 + 300 / rows);
}

inline TernaryKernel cheapest_kernel(Isa isa, const TernaryWeights& w, std::size_t m,
                                     Activations activations) {
  m = (std::max)(m, std::size_t{1});
  const auto tokens = static_cast<double>(m);
  const bool quads = has_quad_dots(isa);
  const TernaryCosts& dense = activations == Activations::f32 ? float_costs
                              : quads                         ? quad_byte_costs
                                                              : byte_costs;

  TernaryKernel best = DenseKernel::id;
  double least = dense.at(tokens);
  const auto consider = [&]<TernaryKernelPolicy Kernel>(Kernel, double cost) {
    if (!Kernel::takes(activations) || !Kernel::has_data(w) || cost >= least) return;
    best = Kernel::id;
    least = cost;
  };
  consider(PopcountKernel(), (quads ? quad_popcount_costs : popcount_costs).at(tokens));
  consider(PlaneSkippingKernel(), skipping_cost(dense, tokens, TernaryAccess::data(w)));
  consider(IndexListKernel(), list_cost(m, w.sparsity()));
  consider(TableKernel(), table_cost(m, w.rows(), activations));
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
