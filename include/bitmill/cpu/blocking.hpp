// How a product is cut up: the tuning figures, apart from the loops that follow them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/checked.hpp"
#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/kernel_set.hpp"

namespace bitmill::detail {

/// A thread works on `tokens` rows of X by `rows` rows of W at a time, `cols` columns a step.
struct Blocking {
  bool streaming = false;
  bool fused = false;
  bool staged = false;    ///< Each step's columns of X are first copied side by side.
  bool trickles = false;  ///< See Trickle.
  std::size_t tokens = 0;
  std::size_t padding = 0;  ///< Tokens more that need sums: see Method::pads.
  std::size_t rows = 0;
  std::size_t cols = 0;
  std::size_t rows_per_item = 0;  ///< The least that a thread claims.
  std::size_t lookahead = 0;      ///< See Band.
};

/// The columns of X that meet one panel should stay in L2 for the panels of the next rows.
inline constexpr std::size_t token_block_budget = 192 * 1024;

/// Less work than this, in products, is not worth handing to another thread.
inline constexpr std::size_t least_item = std::size_t{1} << 16;

/// In bytes: about what a row's stream consumes while memory answers.
inline constexpr std::size_t least_lookahead = 320;
inline constexpr std::size_t bundle_lookahead = 640;  ///< Beyond the middle of the kernel's turn.

/// A longer step would prefetch more than L1 has room for.
inline constexpr std::size_t streaming_cols = 512;

/// An odd number of cache lines, so that successive rows fall in different cache sets.
constexpr std::size_t spread_stride(std::size_t bytes) {
  return (ceil_div(bytes, cache_line) | 1) * cache_line;
}

constexpr std::size_t most_tokens(std::size_t step_bytes) {
  return (std::min<std::size_t>)(token_block_budget / step_bytes, 512);
}

constexpr std::size_t block_rows(const KernelSet& kernels) {
  return round_up(kernels.quantize ? 128 : 512, kernels.from_panel.band_rows);
}

/// Cuts M into equal blocks of whole tiles, whose `step_bytes` a token stay within their budget.
constexpr std::size_t token_block(std::size_t m, std::size_t step_bytes, std::size_t tile_tokens) {
  return (std::min)(m, round_up(ceil_div(m, ceil_div(m, most_tokens(step_bytes))), tile_tokens));
}

/// For M, N and K above zero.
constexpr Blocking choose_blocking(const KernelSet& kernels, std::size_t m, std::size_t k,
                                   const InputRows& w) {
  Blocking plan{.streaming = m <= kernels.streaming_limit,
                .fused = m <= kernels.fused_limit || kernels.fused.has_tile(m),
                .tokens = m,
                .cols = kernels.panel_cols};
  const auto& method = plan.fused ? kernels.fused : kernels.from_panel;

  if (plan.fused && m <= method.tile_tokens) {
    plan.rows = method.band_rows;
    plan.cols = k;
    plan.lookahead = kernels.bundle == 1 ? least_lookahead : bundle_lookahead;
  } else if (plan.streaming) {
    // A whole step ahead, so that the next one arrives while the tiles of this one are multiplied.
    plan.rows = method.band_rows;
    if (kernels.quantize) plan.cols = (std::min)(plan.cols, streaming_cols);
    plan.lookahead = (std::max)(w.length * plan.cols / k, least_lookahead);
  } else {
    plan.tokens = token_block(m, kernels.token_bytes(plan.cols), method.tile_tokens);
    plan.staged = kernels.quantize == nullptr;
    plan.rows = block_rows(kernels);
    plan.lookahead = method.band_rows / kernels.bundle * w.stride;
  }
  plan.trickles = kernels.trickles && !plan.fused;
  if (method.pads) plan.padding = method.width_for(m) - m;
  plan.rows_per_item = round_up(ceil_div(least_item, plan.tokens * k), method.band_rows);
  return plan;
}

/// Takes at least the memory that choose_blocking does for any M up to `m`.
constexpr Blocking widest_blocking(const KernelSet& kernels, std::size_t m) {
  if (m <= kernels.streaming_limit)
    return {.tokens = m,
            .padding = kernels.fused.tile_tokens,
            .rows = (std::max)(kernels.fused.band_rows, kernels.from_panel.band_rows)};
  const std::size_t most = most_tokens(kernels.token_bytes(kernels.panel_cols));
  return {.staged = kernels.quantize == nullptr,
          .tokens = (std::min)(m, round_up(most, kernels.from_panel.tile_tokens)),
          .rows = block_rows(kernels)};
}

}  // namespace bitmill::detail
