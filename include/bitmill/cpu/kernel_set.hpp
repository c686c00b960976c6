// The seam between the loops, which are plain C++ and compiled once, and the kernels, which are
// compiled for each format and instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/rows.hpp"

namespace bitmill::detail {

/// Part of W: `cols` columns from `first_col`, of as many rows from `first_row` as the kernel
/// takes. Rows past the end of W repeat its last one.
struct Band {
  const InputRows& w;
  std::size_t first_row;
  std::size_t first_col;
  std::size_t cols;
  /// The kernel prefetches as many consecutive bytes from here as it reads.
  std::uintptr_t prefetch;
};

inline constexpr std::size_t max_tile_tokens = 8;

/// One format's kernels, for one instruction set and one kind of activations.
///
/// A token is a row of X. A panel is a band of `panel_rows` by at most `panel_cols`, decoded; a
/// tile is a panel times at most `tile_tokens` tokens.
struct KernelSet {
  /// Adds a tile's product to `sums`, which is [tokens][panel_rows].
  using Multiply = void(const std::byte* panel, const std::byte* const* tokens, std::size_t cols,
                        float* sums);

  std::size_t lanes;
  std::size_t panel_rows;
  std::size_t panel_cols;
  std::size_t panel_bytes;
  std::size_t tile_tokens;

  /// The kernels read a token as `token_block_bytes` for each `token_block_cols` columns.
  std::size_t token_block_cols;
  std::size_t token_block_bytes;

  /// Rounds a token to that form. Null where the kernels read floats.
  void (*quantize)(const std::byte* x, std::size_t cols, std::byte* token);

  /// Writes the product of `lanes` whole rows with one token, decoding them in registers. May be
  /// null.
  void (*stream)(const Band& band, const std::byte* token, float* sums);

  void (*unpack)(const Band& band, std::byte* panel);
  std::array<Multiply*, max_tile_tokens> multiply;  ///< Indexed by tokens - 1.

  constexpr std::size_t token_bytes(std::size_t cols) const {
    return cols / token_block_cols * token_block_bytes;
  }
};

}  // namespace bitmill::detail
