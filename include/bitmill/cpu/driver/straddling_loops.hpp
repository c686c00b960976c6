// I2_S weights whose rows start within a block, multiplied in place by the ordinary kernels.
//
//   blocks   |       |       |       |       |       |       |
//   rows     |     0     |     1     |     2     |     3     |      a period of 2
//   X        |xxxxxxxxxxx0000|       |xxxxxxxxxxx0000|              phase 0: rows 0, 2, ...
//                    |0000xxxxxxxxxxx|       |0000xxxxxxxxxxx|      phase 1: rows 1, 3, ...
//
// The rows of one phase start at the same place in a block, and lie a fixed stride apart. Widened
// to whole blocks they are an ordinary matrix, and zeros around X cancel the neighbours' weights.
// There may be 128 phases, so X is not prepared for them all: each thread shifts its own tokens.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "bitmill/cpu/driver/block_loops.hpp"

namespace BITMILL_DETAIL::straddling {

inline constexpr Layout layout = layout_of<Format::I2_S>;

/// The most bytes of shifted tokens that a thread holds, unless one token is longer.
inline constexpr std::size_t token_budget = 768 * 1024;

/// Of a row that is widened to whole blocks, in any phase.
inline std::size_t most_cols(const Plan& plan) {
  return round_up(layout.weights - 1 + plan.w.cols(), layout.weights);
}

/// The `panel` is the scratch memory of the inner loops, the `stage` holds the shifted tokens, and
/// the `sums` hold the floats of the one that is being rounded.
inline Parts cut(const Plan& plan, TokenCount tokens, std::size_t n) {
  const std::size_t stride =
      spread_stride(plan.block_kernel->x.bytes(most_cols(plan)) +
                    (plan.keeps_outliers() ? TokenOutliers::bytes(most_cols(plan)) : 0));
  const std::size_t most = (std::max)(token_budget / stride, std::size_t{1});
  const std::size_t blocks = ceil_div(tokens.m, most);
  const std::size_t mc = tokens.or_fewer ? (std::min)(tokens.m, most) : ceil_div(tokens.m, blocks);
  const std::size_t rows = tall_item(blocks, n, plan.threads);
  return {{.mc = mc, .nc = rows, .rows_per_item = rows},  tokens.m,    n,
          cut_blocks(plan, {mc, true}, n).thread_bytes(), mc * stride, most_cols(plan)};
}

inline void run_phase(const Plan& plan, const Parts& parts, const Tokens& x, Region region,
                      std::size_t phase, Output out, const Scratch& scratch) {
  const std::size_t period = plan.w.period, k = plan.w.cols();
  const auto in_phase = [&](std::size_t row) { return (row + period - 1 - phase) / period; };
  const Range rows{in_phase(region.rows.begin), in_phase(region.rows.end)};
  if (rows.size() == 0) return;

  const std::size_t lead = phase * k % layout.weights, cols = round_up(lead + k, layout.weights);
  const TokenLayout& form = plan.block_kernel->x;
  const OutputRows shifted{scratch.stage, region.tokens.size(), form.bytes(cols),
                           parts.stage_bytes / parts.blocking.mc};
  for (std::size_t t = 0; t < shifted.count; ++t) {
    auto* const floats = form.prepare ? scratch.sums : reinterpret_cast<float*>(shifted[t]);
    std::fill_n(floats, lead, 0.0F);
    std::memcpy(floats + lead, x.floats[region.tokens.begin + t], k * sizeof(float));
    std::fill(floats + lead + k, floats + cols, 0.0F);
    if (form.prepare)
      form.prepare({reinterpret_cast<std::byte*>(floats), plan.options.activations}, cols,
                   shifted[t]);
  }

  Plan inner = plan;
  inner.w.stored.cols = cols;
  inner.w.stored.rows.data += phase * k / layout.weights * layout.bytes;
  inner.w.stored.rows.length = cols / layout.weights * layout.bytes;
  // These two may wrap around below zero, and wrap back where they are subtracted.
  out.first_token -= region.tokens.begin;
  out.first_row -= phase;
  out.period = period;
  const InputRows tokens{shifted.data, shifted.count, shifted.length, shifted.stride};
  run_blocks(inner, cut_blocks(inner, {tokens.count}, rows.size()), {{tokens}, {tokens}},
             {{0, tokens.count}, rows}, out, scratch.panel);
}

inline void run(const Plan& plan, const Parts& parts, const Tokens& x, Region region,
                const Output& out, std::byte* scratch) {
  for (std::size_t t = region.tokens.begin; t < region.tokens.end; t += parts.blocking.mc) {
    const Region some{region.tokens.piece(t, parts.blocking.mc), region.rows};
    for (std::size_t phase = 0; phase < plan.w.period; ++phase)
      run_phase(plan, parts, x, some, phase, out, parts.scratch(scratch));
  }
}

inline constexpr Loops loops{cut, run};

}  // namespace BITMILL_DETAIL::straddling
