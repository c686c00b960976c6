// One size of workspace that serves every M up to a maximum. A plan's own does not grow steadily
// with M, since few tokens split K and many do not.
#pragma once

#include <algorithm>
#include <cstddef>

#include "bitmill/gpu/dispatch.hpp"

namespace bitmill::detail {

/// Planners split K only until each multiprocessor has two tiles, and into parts of at least 128.
constexpr std::size_t most_partial_sums(const gpu::Target& target, const gpu::Problem& problem) {
  constexpr std::size_t largest_tile = 128 * 256;
  constexpr std::size_t long_k_sums = 32 * 4096;  // see long_k_splits()
  const gpu::WeightTraits& w = problem.w;
  const std::size_t filling = (std::max)(2 * target.multiprocessors * largest_tile, long_k_sums);
  const std::size_t outputs = problem.m * w.n;
  const std::size_t wanted =
      (std::min)(filling, (std::min)(outputs, filling) * (std::max<std::size_t>)(32, w.k / 128));
  // Ternary sums would overflow in a longer part.
  const std::size_t forced = ceil_div(gpu_ternary::cells_for(w.k), gpu_ternary::max_summed_cells);
  const bool overflows = w.kind == gpu::WeightKind::ternary && forced > 1;
  return (std::max)(wanted, overflows ? forced * outputs : 0);
}

/// Of X in the form that the kernels read, with a scale for each row.
constexpr std::size_t most_token_bytes(const gpu::Target& target, const gpu::Problem& problem) {
  const gpu::WeightTraits& w = problem.w;
  const std::size_t whole_tiles = round_up(problem.m, problem.m <= 64 ? 128 : 256);
  switch (w.kind) {
    case gpu::WeightKind::dense: return problem.m * (dense_pitch(w.format, w.k) + sizeof(float));
    case gpu::WeightKind::ternary: return whole_tiles * (2 * round_up(w.k, 256) + sizeof(float));
    case gpu::WeightKind::blocks: break;
  }
  if (uses_halves(w, problem.options))
    return whole_tiles * (2 * round_up(w.k, 1024) + sizeof(float));
  const std::size_t records = BlockProblem(problem).workspace(1).bytes;
  if (problem.options.activations != Activations::int8 || problem.m <= decode_above(target.sm))
    return records;
  const std::size_t decoded = problem.m * dense_pitch(Format::BF16, w.k);
  return (std::max)(records, DecodedBands(target, w).bytes + decoded);
}

/// At least the `workspace_bytes` of any plan for these weights and options, with up to `problem.m`
/// rows of X and any demands.
constexpr std::size_t workspace_bound(const gpu::Target& target, const gpu::Problem& problem) {
  if (problem.m == 0 || problem.w.n == 0 || problem.w.k == 0) return 0;
  constexpr std::size_t gaps = 4 * workspace_alignment;
  return most_token_bytes(target, problem) + most_partial_sums(target, problem) * sizeof(float) +
         gaps;
}

}  // namespace bitmill::detail
