// The seam between the loops, which are plain C++ and compiled once, and the kernels, which are
// compiled for each format and instruction set.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace bitmill::detail {

/// Prefetches that the kernels issue a few at a time, between their multiplications. In one burst
/// they would stall the core for as long as memory takes to answer.
struct Trickle {
  static constexpr std::size_t cols = 32;    ///< How often a kernel comes by.
  static constexpr std::size_t batch = 128;  ///< The bytes of a row that it asks for at once.

  /// So many batches are spread over so many visits. They go down a band's rows, then along them.
  std::ptrdiff_t batches = 0;
  std::ptrdiff_t visits = 1;

  std::uintptr_t address = 0;  ///< Of the next batch, were it in the first row.
  std::size_t row = 0;
  std::ptrdiff_t due = 0;  ///< In batches, times `visits`.
};

/// Some columns of as many rows of W as a kernel takes. In packed weights, each of these "rows" is
/// a bundle of them.
struct Band {
  const std::byte* first_row;
  std::size_t row_distance;  ///< In bytes.
  std::size_t rows;          ///< Where a kernel takes more, it repeats the last.
  std::size_t first_col;
  std::size_t cols;
  std::size_t lookahead;  ///< How many bytes ahead of its reads in each row the kernel prefetches.
  Trickle* trickle;       ///< Where it has batches, unpacking prefetches nothing.

  constexpr const std::byte* row(std::size_t index) const {
    return first_row + (index < rows ? index : rows - 1) * row_distance;
  }
};

inline constexpr std::size_t max_tile_tokens = 12;
inline constexpr std::size_t max_lanes = 16;

/// A panel stays in L1 while every token passes it, and must leave room for them.
inline constexpr std::size_t panel_budget = 16 * 1024;

/// In bytes: the longest turn that a kernel takes at one bundle, which is a block of Q6_K.
inline constexpr std::size_t turn_lookahead = 3456;

/// In bytes: how much further the first of two prefetches of a line looks. See prefetches_twice.
inline constexpr std::size_t early_in_bundle = 4096;
inline constexpr std::size_t early_in_row = 2048;

/// Adds to `sums`, which is [token][band_rows], the product of a band with a tile of tokens (rows
/// of X), each given from the band's first column.
using Multiply = void(const Band& band, const std::byte* panel, const std::byte* const* tokens,
                      float* sums);

/// Makes a band of plain rows a bundle of the blocks in expanded_layout.hpp.
using Expand = void(const Band& band, std::byte* bundle);

/// One way to multiply a format.
template <class Kernel>
struct Method {
  std::size_t band_rows = 0;
  std::size_t tile_tokens = 0;                          ///< The widest tile.
  std::array<Kernel*, max_tile_tokens + 1> multiply{};  ///< By tokens; some widths are null.
  /// Whether a missing width gets the next wider tile, not a narrower one. That tile repeats the
  /// last token, and needs room for the repeats' sums.
  bool pads = false;

  constexpr Method() = default;
  constexpr Method(std::size_t rows, std::initializer_list<std::size_t> widths,
                   std::initializer_list<Kernel*> kernels)
      : band_rows(rows) {
    const auto* kernel = kernels.begin();
    for (const std::size_t width : widths) {
      multiply[width] = *kernel++;
      tile_tokens = width;
    }
  }

  /// The width of the next tile, when some tokens are left. The last two tiles share about
  /// evenly, because a narrow one has too few sums in flight to fill the pipeline.
  constexpr std::size_t next_tile(std::size_t left) const {
    std::size_t width = (std::min)(tile_tokens, left <= tile_tokens ? left : (left + 1) / 2);
    while (multiply[width] == nullptr) pads ? ++width : --width;
    return width;
  }

  constexpr bool has_tile(std::size_t tokens) const {
    return tokens <= tile_tokens && multiply[tokens] != nullptr;
  }

  constexpr std::size_t tiles_for(std::size_t tokens) const {
    std::size_t tiles = 0;
    for (std::size_t done = 0; done < tokens; done += next_tile(tokens - done)) ++tiles;
    return tiles;
  }

  /// Of all the tiles for some tokens.
  constexpr std::size_t width_for(std::size_t tokens) const {
    std::size_t width = 0;
    while (width < tokens) width += next_tile(tokens - width);
    return width;
  }

  /// Multiplies a band by `count` tokens, which `token_at(index)` finds.
  template <class AnyBand, class TokenAt>
  void for_each_tile(const AnyBand& band, const std::byte* panel, std::size_t count,
                     const TokenAt& token_at, float* sums) const {
    std::array<const std::byte*, max_tile_tokens> tile;
    for (std::size_t done = 0; done < count;) {
      const std::size_t width = next_tile(count - done);
      for (std::size_t t = 0; t < width; ++t) tile[t] = token_at((std::min)(done + t, count - 1));
      multiply[width](band, panel, tile.data(), sums + done * band_rows);
      done += width;
    }
  }
};

/// A row of X, to be rounded.
struct TokenSource {
  const std::byte* floats;
  /// Or the row as other kernels have rounded it already, in blocks of the same length and with its
  /// codes in order. Any such block starts with its codes and ends with its scale.
  const std::byte* rounded = nullptr;
  std::size_t rounded_block_bytes = 0;
};

/// With few tokens all of X stays in cache, and W is streamed past it once, front to back. With
/// more, both are cut into blocks.
inline constexpr std::size_t most_streamed_floats = 16;

/// The same for rounded tokens. Kernels with a decoder inside only stream, and `wide_dots` (see
/// has_wide_dots) keep them ahead for longer.
constexpr std::size_t most_streamed_codes(bool wide_dots, bool packed) {
  return !wide_dots ? 8 : packed ? 24 : 16;
}

/// One format's kernels, for one instruction set and one kind of activations.
struct KernelSet {
  /// How many rows of W each of a Band's stands for.
  std::size_t bundle = 1;
  /// The kernels read a token as `token_block_bytes` for each `token_block_cols` columns.
  std::size_t token_block_cols = 1;
  std::size_t token_block_bytes = sizeof(float);
  /// Rounds a token to that form. Null where the kernels read floats.
  void (*quantize)(const TokenSource& x, std::size_t cols, std::byte* token) = nullptr;
  bool codes_in_order = true;
  std::size_t streaming_limit = most_streamed_floats;  ///< In tokens.

  /// Decodes the band in registers, anew for each tile. That pays where one tile takes all the
  /// tokens, and otherwise up to `fused_limit` of them.
  Method<Multiply> fused{};
  std::size_t fused_limit = 0;

  /// Reads the band from a panel, into which `unpack` has decoded it once for all tiles.
  Method<Multiply> from_panel{};
  void (*unpack)(const Band& band, std::byte* panel) = nullptr;
  std::size_t panel_cols = 0;
  std::size_t panel_bytes = 0;
  bool trickles = true;  ///< Whether `from_panel` prefetches the next panel. If not, `unpack` does.

  constexpr std::size_t token_bytes(std::size_t cols) const {
    return cols / token_block_cols * token_block_bytes;
  }
};

}  // namespace bitmill::detail
