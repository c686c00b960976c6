// The ternary CUDA kernels, and the sizes of what they read. The planner picks rows of the one
// table here, and cuda/ternary/ instantiates every row.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/gpu/sm.hpp"

namespace bitmill::detail::gpu_ternary {

inline constexpr unsigned warp_lanes = 32;

/// Weights come in cells of 16 bytes a lane; cuda/ternary/cells.hpp draws them.
inline constexpr unsigned band_rows = 16;
inline constexpr unsigned tile_cols = 32;
inline constexpr unsigned cell_tiles = 4;
inline constexpr unsigned cell_cols = cell_tiles * tile_cols;
inline constexpr unsigned cell_bytes = 16 * warp_lanes;
inline constexpr unsigned cell_entries = cell_bytes / 2;  ///< Of a cell of index lists.

/// The dense cells of a band. They come in pairs, since a 1-bit mma takes 256 columns.
constexpr std::size_t cells_for(std::size_t k) { return round_up(ceil_div(k, cell_cols), 2); }

/// Trits enter byte products as 64 times their value, so one 32-bit sum holds only this many cells.
inline constexpr std::size_t max_summed_cells = 2048;

/// The form of the weights that a kernel reads.
enum class Source { dense, tiles, lists };

/// The form of X that it reads. In `two_halves` each value is the sum of a half and a smaller one.
enum class Encoding { planes, bytes, halves, floats, two_halves };

constexpr unsigned bits_of(Encoding encoding) {
  return encoding == Encoding::planes   ? 2
         : encoding == Encoding::bytes  ? 8
         : encoding == Encoding::halves ? 16
                                        : 32;
}

/// The bytes of a token that meet one cell.
constexpr unsigned token_cell_bytes(Encoding encoding) { return cell_cols * bits_of(encoding) / 8; }

inline constexpr unsigned mma_tokens = 8;

/// What a block needs for each warp and token while it rounds X.
inline constexpr unsigned rounding_scratch_bytes = 32;

struct Kernel {
  std::string_view name;
  Source source;
  Encoding encoding;
  unsigned tokens;  ///< Of a block.
  /// Tiled kernels pass both operands through shared memory, and have fixed shapes. In the others,
  /// which stream, `rows` is 0: each warp reads a band's weights straight into registers.
  unsigned rows = 0;
  unsigned warp_rows = band_rows;
  unsigned stages = 0;

  constexpr bool tiled() const { return rows != 0; }
  /// Whether each block rounds X for itself, into shared memory. That saves a launch.
  constexpr bool fused() const { return tokens <= 2; }
  constexpr bool tensor_cores() const { return !fused() && source != Source::lists; }
  constexpr unsigned warp_tokens() const { return tokens < 64 ? tokens : 64; }

  /// Of a streaming kernel: a lane's sums, the cells that it has in flight, and the most threads
  /// that leave it registers for both.
  constexpr unsigned lane_sums() const { return tensor_cores() ? tokens / 2 : 2 * tokens; }
  constexpr bool wide() const { return lane_sums() > 8; }
  constexpr unsigned depth() const {
    return !wide() ? 4 : tokens * bits_of(encoding) <= 256 ? 2 : 1;
  }
  constexpr unsigned max_threads() const { return fused() ? 768 : 512; }

  /// Of a tiled kernel.
  constexpr unsigned threads() const {
    return rows / warp_rows * (tokens / warp_tokens()) * warp_lanes;
  }
  constexpr unsigned stage_cells() const { return encoding == Encoding::planes ? 2 : 1; }
  constexpr unsigned stage_bytes() const {
    return stage_cells() * (rows / band_rows * cell_bytes + tokens * token_cell_bytes(encoding));
  }
};

/// Kernels that differ only in shape go from small to large.
inline constexpr auto kernels = [] {
  using enum Source;
  using enum Encoding;
  return std::array<Kernel, 33>{{
      {"ternary/popc", dense, planes, 1},
      {"ternary/popc", dense, planes, 2},
      {"ternary/bit_mma", dense, planes, 64, 128, 32, 4},
      {"ternary/bit_mma", dense, planes, 128, 128, 32, 4},

      {"ternary/dp4a", dense, bytes, 1},
      {"ternary/dp4a", dense, bytes, 2},
      {"ternary/int8_mma", dense, bytes, 8},
      {"ternary/int8_mma", dense, bytes, 16},
      {"ternary/int8_mma", dense, bytes, 32, 128, 32, 4},
      {"ternary/int8_mma", dense, bytes, 64, 128, 32, 4},
      {"ternary/int8_mma", dense, bytes, 128, 256, 64, 4},

      {"ternary/split_mma", dense, two_halves, 1},
      {"ternary/split_mma", dense, two_halves, 2},
      {"ternary/f16_mma", dense, halves, 8},
      {"ternary/f16_mma", dense, halves, 16},
      {"ternary/f16_mma", dense, halves, 32, 128, 32, 4},
      {"ternary/f16_mma", dense, halves, 64, 128, 32, 3},
      {"ternary/f16_mma", dense, halves, 64, 256, 64, 2},

      {"ternary/skipping_dp4a", tiles, bytes, 1},
      {"ternary/skipping_dp4a", tiles, bytes, 2},
      {"ternary/skipping_int8_mma", tiles, bytes, 8},
      {"ternary/skipping_int8_mma", tiles, bytes, 16},
      {"ternary/skipping_int8_mma", tiles, bytes, 32},
      {"ternary/skipping_int8_mma", tiles, bytes, 64},

      {"ternary/skipping_split_mma", tiles, two_halves, 1},
      {"ternary/skipping_split_mma", tiles, two_halves, 2},
      {"ternary/skipping_f16_mma", tiles, halves, 8},
      {"ternary/skipping_f16_mma", tiles, halves, 16},
      {"ternary/skipping_f16_mma", tiles, halves, 32},

      {"ternary/int8_lists", lists, bytes, 1},
      {"ternary/int8_lists", lists, bytes, 16},
      {"ternary/f32_lists", lists, floats, 1},
      {"ternary/f16_lists", lists, halves, 8},
  }};
}();

static_assert(std::all_of(kernels.begin(), kernels.end(), [](const Kernel& kernel) {
  // Kernels index a block's tokens with 32 bits, and every SM from 80 on has this much room.
  return max_cols / cell_cols * token_cell_bytes(kernel.encoding) * kernel.tokens <= UINT32_MAX &&
         kernel.stages * kernel.stage_bytes() <= gpu::facts(gpu::Sm::sm86).shared_bytes;
}));

}  // namespace bitmill::detail::gpu_ternary
