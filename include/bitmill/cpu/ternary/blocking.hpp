// How a ternary product is cut up: the tuning figures.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "bitmill/cpu/blocking.hpp"
#include "bitmill/cpu/ternary/kernel_set.hpp"

namespace bitmill::detail {

/// The columns of a step that has no panel to fit.
inline constexpr std::size_t longest_step = 32768;

/// In bytes of each stripe.
inline constexpr std::size_t stripe_lookahead = 2048;

/// The most rows that share a table. Their sums must fit in L2.
inline constexpr std::size_t table_rows = 4096;

/// `active` is the share of the cells that are visited.
constexpr Blocking choose_cell_blocking(const TritKernels& kernels, std::size_t m, std::size_t k,
                                        double active) {
  Blocking plan{.fused = m <= kernels.fused_limit,
                .staged = kernels.form == TokenForm::floats,
                .tokens = m,
                .rows = 512,
                .cols = longest_step};
  if (!plan.fused) {
    // The fewer cells are visited, the more columns it takes to fill a panel.
    const std::size_t stretch = active <= 0.3 ? 4 : active <= 0.6 ? 2 : 1;
    plan.cols = panel_budget / kernels.panel_cell_bytes * word_trits * stretch;
  }
  plan.cols = (std::min)(plan.cols, round_up(k, stripes * word_trits));
  if (!plan.fused) {
    plan.tokens = token_block(m, plan.cols / word_trits * word_bytes(kernels.form),
                              kernels.from_panel.tile_tokens);
    if (!plan.staged) plan.rows = 128;
  }
  plan.rows_per_item = round_up(ceil_div(least_item, plan.tokens * k), band_height);
  return plan;
}

/// For index lists and tables, which have a token in each lane.
constexpr Blocking choose_lane_blocking(const TritKernels& kernels, std::size_t m, std::size_t n,
                                        std::size_t threads) {
  Blocking plan{.staged = kernels.form == TokenForm::floats,
                .tokens = kernels.table_tokens,
                .rows = table_rows,
                .cols = kernels.table_cols};
  if (kernels.from_tables == nullptr) {
    const std::size_t vectors = std::bit_ceil(ceil_div(m, kernels.lanes));
    plan = {.tokens = (std::min)(vectors, kernels.from_lists.tile_tokens) * kernels.lanes,
            .rows = 2048,
            .cols = segment_cols};
  }
  const auto rows_in = [n](std::size_t parts) { return round_up(ceil_div(n, parts), band_height); };
  plan.rows = rows_in(ceil_div(n, plan.rows));

  // X is transposed anew for each item, so items are as tall as lets the threads finish together.
  const std::size_t blocks = ceil_div(m, plan.tokens);
  const std::size_t items_down =
      blocks % threads == 0
          ? 1
          : ceil_div(blocks == 1 ? threads : 2 * threads, (std::min)(blocks, threads));
  plan.rows_per_item = (std::min)(plan.rows, rows_in(items_down));
  return plan;
}

}  // namespace bitmill::detail
