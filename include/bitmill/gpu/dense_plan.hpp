// Plans for F32, F16 and BF16 weights.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "bitmill/gpu/plan.hpp"

namespace bitmill::detail {

namespace dense_kernel {
inline constexpr std::string_view streaming = "dense/streaming";
inline constexpr std::string_view cores = "dense/cores";
inline constexpr std::string_view mma = "dense/mma";
inline constexpr std::string_view wgmma = "dense/wgmma";
}  // namespace dense_kernel

constexpr bool is_dense(Format format) {
  return format == Format::F32 || format == Format::F16 || format == Format::BF16;
}

constexpr gpu::Element dense_element(Format format) {
  if (format == Format::F32) return gpu::Element::f32;
  return format == Format::F16 ? gpu::Element::f16 : gpu::Element::bf16;
}

/// Bytes from one row to the next on the device. Zeros fill a row up to eight values.
constexpr std::size_t dense_pitch(Format format, std::size_t k) {
  return round_up(k, 8) * gpu::size_of(dense_element(format));
}

constexpr const TileLadder& dense_tiles(gpu::Element element) {
  return element == gpu::Element::f32 ? tf32_tiles : bf16_tiles;
}

/// The streaming kernel: all threads of a block walk along a few rows of W together.
struct DenseStreaming {
  static constexpr unsigned max_tokens = 4;
  static constexpr unsigned rows = 4;
  static constexpr unsigned warps = 4;
  static constexpr unsigned step = warps * 32 * 8;  ///< Columns.
};

/// The one tile that CUTLASS is instantiated with. A warpgroup of four warps takes 64 rows.
constexpr gpu::TileConfig wgmma_tile(gpu::Element element) {
  return {128, 256, element == gpu::Element::f32 ? 32U : 64U, 16, 256, 4, true};
}

/// One more warpgroup feeds the two that multiply.
inline constexpr unsigned wgmma_threads = 3 * 128;

/// Offsets into the workspace.
struct DenseWorkspace {
  std::size_t x;             ///< X in the type of W, for tensor cores.
  std::size_t token_scales;  ///< What brought each row of X into the range of a half.
  std::size_t partials;
  std::size_t bytes;
};

constexpr DenseWorkspace dense_workspace(const gpu::Problem& problem, const gpu::TileConfig& tile) {
  const auto& [w, m, element, options] = problem;
  const bool copies = tile.use_tensor_core;
  Carver carver;
  return {carver.take(copies ? m * dense_pitch(w.format, w.k) : 0),
          carver.take(copies && w.format == Format::F16 ? m * sizeof(float) : 0),
          carver.take(tile.split_k > 1 ? tile.split_k * m * w.n * sizeof(float) : 0),
          carver.size()};
}

/// Where the tiles are too few for the card, splits K so that each multiprocessor has two blocks,
/// as long as each part stays worth a block's start.
constexpr unsigned dense_splits(const gpu::Target& target, const gpu::Problem& problem,
                                const gpu::TileConfig& tile) {
  constexpr std::size_t least_part = 512;
  const auto& [w, m, element, options] = problem;
  const std::size_t filling = 2 * target.multiprocessors / tile.tiles(m, w.n);
  const std::size_t worthwhile =
      tile.tile_m > 64 ? 1 : w.k / std::max<std::size_t>(least_part, tile.tile_k);
  return static_cast<unsigned>(std::max<std::size_t>(
      long_k_splits(m, w.n, w.k), (std::min)({filling, worthwhile, std::size_t{32}})));
}

/// TMA needs rows of Y that start at multiples of 16 bytes, and CUTLASS has no kernel here for F16.
constexpr bool suits_wgmma(const gpu::Target& target, const gpu::Problem& problem) {
  const auto& [w, m, element, options] = problem;
  const gpu::TileConfig tile = wgmma_tile(dense_element(w.format));
  return target.cutlass && target.shared_bytes >= gpu::facts(gpu::Sm::sm90a).shared_bytes &&
         w.format != Format::F16 && w.n % 4 == 0 && m > 64 &&
         tile.tiles(m, w.n) >= target.multiprocessors / 3 && long_k_splits(m, w.n, w.k) == 1;
}

/// Adds the grid and the workspace to a plan that has its tile.
constexpr gpu::Plan with_grid(gpu::Plan plan, const gpu::Target& target,
                              const gpu::Problem& problem) {
  const std::size_t tiles = plan.tile.tiles(problem.m, problem.w.n);
  if (tiles > gpu::Grid::max_x) return refuse("Y has more tiles than a grid has blocks");
  plan.tile.split_k = dense_splits(target, problem, plan.tile);
  plan.grid = {static_cast<unsigned>(tiles), plan.tile.split_k};
  plan.workspace_bytes = dense_workspace(problem, plan.tile).bytes;
  return plan;
}

constexpr gpu::Plan plan_without_wgmma(const gpu::Target& target, const gpu::Problem& problem) {
  const auto& [w, m, element, options] = problem;
  if (m <= DenseStreaming::max_tokens) {
    using Shape = DenseStreaming;
    const unsigned tokens = m <= 2 ? static_cast<unsigned>(m) : Shape::max_tokens;
    return with_grid({.kernel = dense_kernel::streaming,
                      .tile = {tokens, Shape::rows, Shape::step, tokens, Shape::rows, 1, false},
                      .threads = Shape::warps * 32,
                      .shared_bytes = sizeof(float) * Shape::warps * tokens * Shape::rows},
                     target, problem);
  }
  const TileLadder& ladder = dense_tiles(dense_element(w.format));
  const auto rung = ladder.choose(target.sm, m, w.n, target.multiprocessors, target.shared_bytes);
  if (!rung) return refuse("no tile fits in shared memory");
  const gpu::TileConfig& tile = ladder.rungs[*rung].tile;
  return with_grid({.kernel = tile.use_tensor_core ? dense_kernel::mma : dense_kernel::cores,
                    .variant = *rung,
                    .tile = tile,
                    .threads = tile.threads(),
                    .shared_bytes = tile.shared_bytes(ladder.element_bytes)},
                   target, problem);
}

constexpr gpu::Plan plan_dense(const gpu::Target& target, const gpu::Problem& problem) {
  if (!is_dense(problem.w.format)) return refuse("dense weights are F32, F16 or BF16");
  if (problem.options.activations == Activations::ternary)
    return refuse("float weights take no ternary activations");
  const gpu::Plan plain = plan_without_wgmma(target, problem);
  if (!plain.ok() || !suits_wgmma(target, problem)) return plain;

  // Its blocks stay for tile after tile, and its epilogue takes the shared memory that is left.
  const gpu::TileConfig tile = wgmma_tile(dense_element(problem.w.format));
  gpu::Plan plan = with_grid({.kernel = dense_kernel::wgmma,
                              .tile = tile,
                              .threads = wgmma_threads,
                              .shared_bytes = target.shared_bytes},
                             target, problem);
  plan.grid.x = (std::min)(plan.grid.x, static_cast<unsigned>(target.multiprocessors));
  plan.workspace_bytes = plain.workspace_bytes;  // which runs instead if Y is not aligned
  return plan;
}

}  // namespace bitmill::detail
