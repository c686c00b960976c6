// How a product is cut up, from its shape, its kernel and the CPU's tuning.
#pragma once

#include <algorithm>
#include <cstddef>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/checked.hpp"
#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/isa.hpp"
#include "bitmill/cpu/kernels/kernel.hpp"
#include "bitmill/cpu/tuning/tuning.hpp"

namespace bitmill::detail {

struct Blocking {
  bool streaming = false;  ///< See StreamingLimits.
  bool fused = false;
  bool staged = false;  ///< Whether each pass first copies its columns of X side by side.
  std::size_t mc = 0;
  std::size_t padding = 0;  ///< Tokens more that need sums: see Tiles::pads.
  std::size_t nc = 0;
  std::size_t kc = 0;
  std::size_t nr = 0;             ///< The rows of a micro-panel, at most the kernel's NR.
  std::size_t rows_per_item = 0;  ///< The least that a thread claims.
  std::size_t lookahead = 0;      ///< See MicroPanel, for this and the next two.
  std::size_t early = 0;
  bool in_order = false;
};

/// Less work than this, in products, is not worth handing to another thread.
inline constexpr std::size_t least_item = std::size_t{1} << 16;

/// An odd number of cache lines, so that successive rows fall in different cache sets.
constexpr std::size_t spread_stride(std::size_t bytes) {
  return (ceil_div(bytes, cache_line) | 1) * cache_line;
}

/// How many tokens a blocking is for.
struct TokenCount {
  std::size_t m;
  bool or_fewer = false;  ///< Whether it only sizes memory, which must then serve fewer tokens too.
};

/// Cuts M into equal blocks of whole tiles, whose `pass_bytes` a token stay within their budget.
constexpr std::size_t choose_mc(const Tuning& tuning, TokenCount tokens, std::size_t pass_bytes,
                                std::size_t mr) {
  const std::size_t most = (std::min)(tuning.x_block_bytes / pass_bytes, tuning.max_mc);
  const std::size_t even = tokens.or_fewer ? most : ceil_div(tokens.m, ceil_div(tokens.m, most));
  return (std::min)(tokens.m, round_up(even, mr));
}

/// The rows of an item where each item rearranges its block of X anew: as many as lets the threads
/// finish together.
constexpr std::size_t tall_item(std::size_t token_blocks, std::size_t n, std::size_t threads) {
  const std::size_t items_down =
      token_blocks % threads == 0
          ? 1
          : ceil_div(token_blocks == 1 ? threads : 2 * threads, (std::min)(token_blocks, threads));
  return round_up(ceil_div(n, items_down), bundle_rows);
}

/// Makes the items of a product with `n` rows small enough that each thread gets several. Tokens
/// are split last, because each block of them decodes W anew.
constexpr void share_out(Blocking& cut, TokenCount tokens, std::size_t n, std::size_t threads) {
  constexpr std::size_t items_each = 4, least_mc = 48;
  if (threads == 1 || cut.rows_per_item >= n) return;
  const std::size_t wanted = items_each * threads;
  const std::size_t least_rows = cut.streaming ? bundle_rows : cut.nr;
  if (ceil_div(n, cut.rows_per_item) < wanted)
    cut.rows_per_item = (std::max)(n / wanted / least_rows, std::size_t{1}) * least_rows;
  if (cut.streaming || tokens.or_fewer) return;
  const std::size_t token_blocks =
      (std::min)(ceil_div(wanted, ceil_div(n, cut.rows_per_item)), tokens.m / least_mc);
  if (token_blocks > 1) cut.mc = (std::min)(cut.mc, ceil_div(tokens.m, token_blocks));
}

constexpr std::size_t streaming_limit(const Tuning& tuning, Isa isa, Activations activations,
                                      Storage storage) {
  const StreamingLimits& limits = tuning.streaming;
  if (activations == Activations::f32 || activations == Activations::bf16) return limits.floats;
  if (!has_wide_dots(isa)) return limits.rounded;
  return storage == Storage::plain ? limits.wide_in_place : limits.wide_packed;
}

/// For M and K above zero. `w` are the rows or bundles as they are stored.
constexpr Blocking choose_blocking(const Tuning& tuning, const BlockKernel& kernel, Isa isa,
                                   bool streaming, bool outliers, TokenCount tokens, std::size_t k,
                                   const InputRows& w) {
  const std::size_t m = tokens.m;
  const bool packed = rows_together(kernel.storage) == bundle_rows;
  const bool floats = kernel.x.reads_floats(), codes = kernel.x.form == TokenForm::rounded_blocks;
  Blocking cut{.streaming = streaming,
               .fused = streaming && (kernel.fused_repeats || kernel.fused.one_tile_takes(m)),
               .mc = m,
               .kc = outliers ? outlier_run : kernel.kc};
  const auto& tiles = cut.fused ? kernel.fused : kernel.from_panel;
  // Many streams are slow to get going, which short rows do not repay.
  constexpr std::size_t short_bundle = 16 * 1024, few_streams = 4;
  const std::size_t streams =
      w.length < short_bundle ? (std::min)(tuning.wide_streams, few_streams) : tuning.wide_streams;
  cut.nc = cut.nr = cut.fused && packed && is_avx512(isa) ? streams * bundle_rows : tiles.nr;
  cut.early = packed ? tuning.lookahead.early_in_bundle : tuning.lookahead.early_in_row;
  cut.in_order = tuning.rows_in_order && cut.fused && !packed && is_avx512(isa);

  if (cut.fused && m <= tiles.mr) {
    cut.kc = k;
    cut.lookahead =
        packed ? tuning.lookahead.bundle : tuning.lookahead.row * rows_together(kernel.storage);
  } else if (streaming) {
    // A whole pass ahead, so that the next one arrives while the tiles of this one are multiplied.
    if (codes && !outliers) cut.kc = (std::min)(cut.kc, tuning.streaming_kc);
    cut.lookahead = (std::max)(w.length * cut.kc / k, tuning.lookahead.row);
  } else {
    const std::size_t cols = (std::min)(cut.kc, round_up(k, kernel.x.block_cols));
    cut.mc = choose_mc(tuning, tokens, kernel.token_bytes(cols), tiles.mr);
    cut.staged = floats;
    cut.nc = round_up(floats ? tuning.float_nc : tuning.rounded_nc, tiles.nr);
    cut.lookahead = tiles.nr / rows_together(kernel.storage) * w.stride;
  }
  if (kernel.widen) cut.staged = !cut.fused;
  if (tiles.pads) cut.padding = tiles.width_for(m) - m;
  cut.rows_per_item = round_up(ceil_div(least_item, cut.mc * k), cut.nr);
  return cut;
}

}  // namespace bitmill::detail
