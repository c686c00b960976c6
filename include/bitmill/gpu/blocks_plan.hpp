// Choosing a kernel and a launch for weights in a block format.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string_view>

#include "bitmill/core/checked.hpp"
#include "bitmill/gpu/blocks_shape.hpp"
#include "bitmill/gpu/dense_plan.hpp"
#include "bitmill/gpu/halves_plan.hpp"
#include "bitmill/gpu/plan.hpp"

namespace bitmill::detail {

/// For the first two, a tile is `tile_m` tokens by `tile_n` rows of W by `tile_k` weights.
namespace block_kernel {
inline constexpr std::string_view dp4a = "blocks/dp4a";
inline constexpr std::string_view mma = "blocks/mma";
inline constexpr std::string_view decoded = "blocks/decoded";
}  // namespace block_kernel

/// Plan::variant of a dp4a kernel whose thread blocks each round X. It needs no other launch.
inline constexpr unsigned rounds_x_itself = 1;

/// With `f32` activations a row of X becomes this many tokens of 8-bit codes, whose sum it is.
inline constexpr unsigned exact_terms = 4;

inline constexpr unsigned dp4a_tokens = 4;
inline constexpr unsigned most_decode_warps = 4;

/// The most in a thread block of the dp4a kernel. A multiprocessor's registers hold two of those.
constexpr unsigned dp4a_threads(unsigned tokens) { return tokens == dp4a_tokens ? 192 : 256; }

/// The warps of the mma kernel that they hold. Groups need a second set of sums.
constexpr unsigned mma_warps(const UnitShape& shape, unsigned tokens) {
  return (tokens <= 16 ? 16U : 12U) - (shape.grouped ? 4 : 0);
}

/// Above this M it pays to decode W to BF16 once and run the dense kernel. It never does on SM 75,
/// or on GeForce SMs, which multiply bytes four times as fast. An estimate, not a measurement.
constexpr std::size_t decode_above(gpu::Sm sm) {
  const auto capability = gpu::facts(sm).capability;
  return capability == 75 || capability == 86 || capability == 89 || capability >= 120 ? max_rows
                                                                                       : 256;
}

/// Whether these weights go to the half-precision kernels, which all have an epilogue and read the
/// sorted visits of X where they lie. Codes that stand for floats have no others.
constexpr bool uses_halves(const gpu::WeightTraits& w, const MatmulOptions& options) {
  return w.kind == gpu::WeightKind::blocks &&
         (options.activations == Activations::automatic || !format_info(w.format)->rounds_x);
}

constexpr unsigned terms_for(Activations activations) {
  return activations == Activations::f32 ? exact_terms : 1;
}

/// Floats from one token's sums to the next in shared memory; the four spread them over the banks.
constexpr unsigned sums_pitch(unsigned rows) { return rows + 4; }

constexpr unsigned decode_warps(std::size_t shared_bytes, const UnitShape& shape) {
  return static_cast<unsigned>(
      (std::min<std::size_t>)(most_decode_warps, shared_bytes / shape.tile.bytes));
}

/// A problem in the terms of the dp4a and mma kernels.
struct BlockProblem {
  UnitShape shape;
  std::size_t m;
  std::size_t n;
  std::size_t tokens;
  unsigned units;
  std::size_t x_bytes;  ///< With rows of whole units.

  constexpr explicit BlockProblem(const gpu::Problem& p)
      : shape(unit_shape(p.w.format)),
        m(p.m),
        n(p.w.n),
        tokens(p.m * terms_for(p.options.activations)),
        units(static_cast<unsigned>(ceil_div(p.w.k, shape.weights))),
        x_bytes(m * units * shape.weights * size_of(p.x)) {}

  struct Workspace {
    std::size_t records;
    std::size_t partials;
    std::size_t bytes;
  };

  constexpr Workspace workspace(unsigned splits) const {
    Carver carver;
    const std::size_t records = carver.take(tokens * units * shape.record.bytes);
    const std::size_t partials = carver.take(splits > 1 ? splits * m * n * sizeof(float) : 0);
    return {records, partials, carver.size()};
  }
};

/// More slots along K mean more thread blocks, each of which copies or rounds all of X. Costs are
/// estimates, in the bytes of W that the busiest multiprocessor could read in that time.
constexpr gpu::Plan plan_block_dp4a(const gpu::Target& target, const BlockProblem& p) {
  constexpr double launch_cost = 57'000;
  const unsigned tokens = std::bit_ceil(static_cast<unsigned>(p.tokens));
  const double busy = 2 * dp4a_threads(tokens);  // fewer threads leave a multiprocessor waiting
  const unsigned unit_cost = (std::max)(p.shape.bytes, p.shape.weights / 2);  // to read, or decode
  const unsigned teams = dp4a_threads(tokens) / panel_rows;
  const std::size_t records = std::size_t{tokens} * p.units * p.shape.record.bytes;
  const std::size_t room = target.shared_bytes / 2;  // one block computes while another starts

  Cheapest best{refuse("the rounded activations do not fit in shared memory")};
  for (const unsigned panels : {1U, 2U, 3U, 4U, 6U, 8U, 12U, 16U, 24U}) {
    const std::size_t steps = ceil_div(p.units, teams / panels);
    const auto slots = static_cast<unsigned>(ceil_div(p.units, steps));
    const unsigned rows = panels * panel_rows;
    const std::size_t sums = sizeof(float) * slots * tokens * sums_pitch(rows);
    if (sums + records > room) continue;

    const std::size_t blocks = ceil_div(p.n, rows);
    const auto threads = static_cast<unsigned>(round_up(rows * slots, 32));
    const auto turns = static_cast<double>(ceil_div(blocks, target.multiprocessors));
    const double streaming =
        (std::max)(turns * threads, busy) * (static_cast<double>(steps) + 0.25) * unit_cost;
    const double copying = turns * static_cast<double>(records) + launch_cost;
    const double rounding = turns * static_cast<double>(records) * 2.5;
    const bool rounds = rounding < copying && records + p.x_bytes <= room;
    best.offer({.kernel = block_kernel::dp4a,
                .variant = rounds ? rounds_x_itself : 0,
                .tile = {tokens, rows, slots * p.shape.weights, tokens, panel_rows, 1, false},
                .grid = {static_cast<unsigned>(blocks)},
                .threads = threads,
                .shared_bytes = records + (std::max)(sums, rounds ? p.x_bytes : 0)},
               streaming + (rounds ? rounding : copying));
  }
  return best.plan;
}

/// Where the grid would leave most multiprocessors idle, K is split until it fills them.
constexpr unsigned block_splits(const gpu::Target& target, std::size_t blocks, std::size_t steps) {
  const std::size_t splits = (std::min)(target.multiprocessors / blocks, steps / 4);
  return static_cast<unsigned>(std::clamp<std::size_t>(splits, 1, 32));
}

/// Warps along N share the records that they fetch. Warps along K fill the card when N cannot, and
/// need no second pass.
constexpr gpu::Plan plan_block_mma(const gpu::Target& target, const gpu::Problem& problem) {
  const BlockProblem p(problem);
  const unsigned tokens = p.tokens > 16 && problem.allows_tile(32 * p.m / p.tokens) ? 32 : 16;
  const std::size_t most_warps = mma_warps(p.shape, tokens);
  const unsigned most_slots = problem.options.batch_invariant ? 1 : p.units;

  Cheapest best{refuse("no tile fits both shared memory and the limits of a grid")};
  for (unsigned across = 1; across <= 4; across *= 2) {
    const unsigned rows = across * warp_rows;
    const std::size_t blocks = ceil_div(p.n, rows) * ceil_div(p.tokens, tokens);
    if (blocks > gpu::Grid::max_x) continue;

    for (unsigned slots = 1; across * slots <= most_warps && slots <= most_slots; slots *= 2) {
      const std::size_t warps = across * slots;
      const std::size_t shared =
          (std::max)(warps * p.shape.tile.bytes + slots * tokens * p.shape.record.bytes,
                     sizeof(float) * slots * tokens * sums_pitch(rows));
      if (shared == 0 || shared > target.shared_bytes) break;

      const unsigned splits =
          problem.keeps_k_whole() ? 1 : block_splits(target, blocks, ceil_div(p.units, slots));
      const std::size_t turns = ceil_div(blocks * splits, target.multiprocessors);
      const std::size_t together =
          (std::min)({turns, target.shared_bytes / shared, most_warps / warps});
      // In steps of one warp alone. Warps hide each other's waits, but less and less.
      const auto steps = static_cast<double>(ceil_div(ceil_div(p.units, splits), slots));
      const double alone = steps * (1 + 0.3 / across) + 0.5;
      const double crowding = 1 + static_cast<double>(together * warps) / 8;
      const double waves = static_cast<double>(turns) / static_cast<double>(together);
      best.offer(
          {.kernel = block_kernel::mma,
           .tile = {tokens, rows, slots * p.shape.weights, tokens, warp_rows, 1, true, splits},
           .grid = {static_cast<unsigned>(blocks), splits},
           .threads = rows * slots,
           .shared_bytes = shared},
          waves * alone * crowding + (splits > 1 ? 3 : 0));
    }
  }
  return best.plan;
}

/// W in bands of rows, each decoded to BF16 at the start of the workspace. About 2 MiB for each
/// multiprocessor keep the card busy, and the workspace small.
struct DecodedBands {
  std::size_t pitch;
  std::size_t rows;   ///< In every band but the last.
  std::size_t bytes;  ///< The dense kernel's own workspace follows these.

  constexpr DecodedBands(const gpu::Target& target, const gpu::WeightTraits& w)
      : pitch(dense_pitch(Format::BF16, w.k)) {
    const std::size_t most = target.multiprocessors << 21;
    const std::size_t bands = ceil_div(w.n * pitch, most);
    const std::size_t whole_tiles = most / pitch >= 256 ? 256 : warp_rows;
    rows = (std::min)(round_up(ceil_div(w.n, bands), whole_tiles), w.n);
    bytes = round_up(rows * pitch, workspace_alignment);
  }

  /// The dense product over the band that starts at row `first`.
  constexpr gpu::Problem band(const gpu::Problem& whole, std::size_t first) const {
    const std::size_t n = (std::min)(rows, whole.w.n - first);
    return {{gpu::WeightKind::dense, Format::BF16, n, whole.w.k}, whole.m, whole.x};
  }
};

/// It shows the dense kernel's launch.
constexpr gpu::Plan plan_block_decoded(const gpu::Target& target, const gpu::Problem& problem) {
  const DecodedBands bands(target, problem.w);
  gpu::Plan plan = plan_dense(target, bands.band(problem, 0));
  const gpu::Plan last =
      plan_dense(target, bands.band(problem, (problem.w.n - 1) / bands.rows * bands.rows));
  if (!last.ok()) return last;
  plan.kernel = block_kernel::decoded;
  plan.activations = Activations::int8;
  plan.workspace_bytes = bands.bytes + (std::max)(plan.workspace_bytes, last.workspace_bytes);
  return plan;
}

constexpr gpu::Plan plan_blocks(const gpu::Target& target, const gpu::Problem& problem) {
  if (!format_info(problem.w.format) || is_dense(problem.w.format))
    return refuse("there is no such block format");
  const Activations wanted = problem.options.activations;
  if (wanted == Activations::ternary) return refuse("ternary activations need TernaryWeights");

  if (wanted == Activations::f32 && uses_halves(problem.w, problem.options))
    return refuse(
        "on a GPU, FP8 and NF4 weights meet X as halves, so they take no f32 activations");
  if (uses_halves(problem.w, problem.options)) return gpu_halves::plan_halves(target, problem);

  const BlockProblem p(problem);
  const bool any_kernel = !problem.keeps_k_whole();
  if (any_kernel && wanted != Activations::f32 && p.m > decode_above(target.sm) &&
      decode_warps(target.shared_bytes, p.shape) != 0) {
    if (const gpu::Plan plan = plan_block_decoded(target, problem); plan.ok()) return plan;
  }
  const bool few = any_kernel && p.tokens <= dp4a_tokens;
  gpu::Plan plan = few ? plan_block_dp4a(target, p) : plan_block_mma(target, problem);
  if (few && !plan.ok()) plan = plan_block_mma(target, problem);
  plan.activations = wanted == Activations::f32 ? wanted : Activations::int8;
  if (plan.ok() && plan.variant != rounds_x_itself)
    plan.workspace_bytes = p.workspace(plan.tile.split_k).bytes;
  return plan;
}

}  // namespace bitmill::detail
