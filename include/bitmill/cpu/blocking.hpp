// How a product is cut up: the tuning figures, apart from the loops that follow them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/checked.hpp"
#include "bitmill/cpu/kernel_set.hpp"

namespace bitmill::detail {

/// A thread works on `tokens` rows of X by `rows` rows of W at a time.
struct Blocking {
  bool fused;  ///< Weights are multiplied as they are decoded, with no panel.
  std::size_t tokens;
  std::size_t rows;
  std::size_t rows_per_item;  ///< The least that a thread claims.
  bool staged;                ///< Each panel's columns of X are first copied side by side.
};

/// The columns of X that meet one panel should stay in L2 for the panels of the next rows.
inline constexpr std::size_t token_block_budget = 192 * 1024;

/// With few tokens all of X stays in cache, and W is streamed past it once, front to back. With
/// more, both are cut into blocks.
constexpr bool streams(std::size_t m) { return m <= 16; }

/// Less work than this, in products, is not worth handing to another thread.
inline constexpr std::size_t least_item = std::size_t{1} << 16;

/// An odd number of cache lines, so that successive rows fall in different cache sets.
constexpr std::size_t spread_stride(std::size_t bytes) {
  return (ceil_div(bytes, cache_line) | 1) * cache_line;
}

/// For M, N and K above zero.
constexpr Blocking choose_blocking(const KernelSet& kernels, std::size_t m, std::size_t k) {
  const bool fused = m == 1 && kernels.stream != nullptr;
  const bool many = !streams(m);
  const bool staged = many && kernels.quantize == nullptr;
  const std::size_t band = fused ? kernels.lanes : kernels.panel_rows;

  const std::size_t most_tokens =
      (std::min<std::size_t>)(token_block_budget / kernels.token_bytes(kernels.panel_cols), 512);
  const std::size_t tokens =
      (std::min)(m, round_up(ceil_div(m, ceil_div(m, most_tokens)), kernels.tile_tokens));
  const std::size_t rows = staged ? 256 : many ? 128 : band;
  return {fused, tokens, round_up(rows, band), round_up(ceil_div(least_item, tokens * k), band),
          staged};
}

}  // namespace bitmill::detail
