// Where the sparse ternary kernels pay. The figures are estimates from instruction counts and
// bandwidths; they are data, so that measurements can replace them.
#pragma once

#include <array>
#include <cstddef>

#include "bitmill/gpu/plan.hpp"
#include "bitmill/gpu/ternary_kernels.hpp"

namespace bitmill::detail::gpu_ternary {

/// A sparse form is uploaded only if it holds at most this share of the weights: from 30% empty
/// tiles, or about 90% zeros. Neither then takes more memory than the dense form.
inline constexpr double max_tile_share = 0.7;
inline constexpr double max_list_share = 0.12;

/// The shares at which each sparse kernel takes as long as the dense one.
struct BreakEven {
  double tiles;
  double lists;
};

/// Up to this many tokens a product waits for memory, and beyond for arithmetic.
inline constexpr std::size_t few_tokens = 16;

struct SparseThresholds {
  gpu::Sm first;  ///< A row holds until the next one's.
  BreakEven few;
  BreakEven many;
};

/// The stronger an SM's tensor cores are beside its loads, the more zeros it takes to beat them.
inline constexpr std::array<SparseThresholds, 6> sparse_thresholds{{
    {gpu::Sm::sm75, {0.7, 0.05}, {0.6, 0.04}},
    {gpu::Sm::sm80, {0.7, 0.05}, {0.55, 0.03}},
    {gpu::Sm::sm86, {0.7, 0.08}, {0.65, 0.05}},
    {gpu::Sm::sm90, {0.7, 0.05}, {0.5, 0.025}},
    {gpu::Sm::sm100, {0.6, 0.04}, {0.5, 0.025}},
    {gpu::Sm::sm120, {0.7, 0.08}, {0.65, 0.05}},
}};

/// How much faster than int8 mma the dense kernel is where it runs on 1-bit mma.
inline constexpr double bit_mma_speedup = 2;

constexpr BreakEven break_even(gpu::Sm sm, std::size_t m) {
  SparseThresholds found = sparse_thresholds.front();
  for (const SparseThresholds& row : sparse_thresholds) {
    if (row.first <= sm) found = row;
  }
  return m <= few_tokens ? found.few : found.many;
}

constexpr Source cheapest_source(gpu::Sm sm, const gpu::TernaryTraits& w, std::size_t m,
                                 bool bit_mma) {
  const BreakEven even = break_even(sm, m);
  const double dense = bit_mma ? 1 / bit_mma_speedup : 1;
  const double tiles = w.tile_share.value_or(1) / even.tiles;
  const double lists = w.list_share.value_or(1) / even.lists;
  if (dense < tiles && dense < lists) return Source::dense;
  return tiles <= lists ? Source::tiles : Source::lists;
}

}  // namespace bitmill::detail::gpu_ternary
