// How a kernel describes itself to the loops. The loops are plain C++ and compiled once, and the
// kernels are compiled for each format and instruction set.
//
//                     KC
//               |<---------->|
//     X   MR    | tile       |      A microkernel multiplies a tile of up to MR tokens (rows of X)
//                                   by a micro-panel of NR rows of W, and adds to MR x NR sums.
//     W   NR    | micro-panel|      It decodes W either in registers ("fused"), or reads a "panel"
//                                   into which W has been decoded once for all the tiles.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/options.hpp"
#include "bitmill/cpu/kernels/outliers.hpp"
#include "bitmill/cpu/packing/packed_layout.hpp"

namespace bitmill {

struct PlanesView;

namespace detail {

/// What a kernel reads of a token.
enum class TokenForm {
  floats,          ///< The floats themselves, so that there is nothing to prepare.
  bfloats,         ///< The floats, each rounded to bfloat16.
  rounded_blocks,  ///< Blocks of 8-bit codes, each with its sums and its scale.
  scaled_floats,   ///< The floats, and apart from them one scale.
  scaled_words,    ///< Words of 32 bytes or trits, padded like ternary weights, and then one scale.
};

inline constexpr std::size_t trit_token_multiple = 128;

/// A token that is to be brought into a kernel's form.
struct TokenSource {
  const std::byte* floats = nullptr;
  Activations activations = Activations::automatic;  ///< How they are rounded.

  /// For `rounded_blocks`: the token as another kernel has rounded it already, in blocks of the
  /// same length and with its codes in order. Such a block starts with its codes and ends with its
  /// scale.
  const std::byte* rounded = nullptr;
  std::size_t rounded_block_bytes = 0;

  /// For `scaled_words`: the threshold of trits, or the caller's planes in place of the floats.
  float threshold = 0;
  const PlanesView* planes = nullptr;
  std::size_t plane_row = 0;
};

/// The form of X that a kernel reads, and how to make it. The driver knows nothing more of it.
struct TokenLayout {
  TokenForm form = TokenForm::floats;
  std::size_t block_cols = 1;  ///< KR: the kernel reads `block_bytes` for each so many columns.
  std::size_t block_bytes = sizeof(float);
  void (*prepare)(const TokenSource& x, std::size_t cols, std::byte* to) = nullptr;
  bool codes_in_order = false;

  constexpr bool reads_floats() const {
    return form == TokenForm::floats || form == TokenForm::scaled_floats;
  }

  constexpr std::size_t bytes(std::size_t cols) const { return cols / block_cols * block_bytes; }

  /// What `prepare` writes.
  constexpr std::size_t prepared_bytes(std::size_t cols, Activations activations) const {
    return outliers_at(cols) +
           (activations == Activations::int8_outliers ? TokenOutliers::bytes(cols) : 0);
  }

  /// Where the token itself ends.
  constexpr std::size_t outliers_at(std::size_t cols) const {
    switch (form) {
      case TokenForm::floats: return 0;
      case TokenForm::bfloats:
      case TokenForm::rounded_blocks: return bytes(cols);
      case TokenForm::scaled_floats: return sizeof(float);
      case TokenForm::scaled_words: break;
    }
    return bytes(round_up(cols, trit_token_multiple)) + sizeof(float);
  }
};

/// Prefetches that the kernels issue a few at a time, between their multiplications. In one burst
/// they would stall the core for as long as memory takes to answer.
struct PrefetchSchedule {
  static constexpr std::size_t cols = 32;    ///< A kernel visits the schedule after so many.
  static constexpr std::size_t batch = 128;  ///< The bytes of a row that it asks for at once.

  /// So many batches are spread over so many visits. They go down the rows, then along them.
  std::ptrdiff_t batches = 0;
  std::ptrdiff_t visits = 1;

  std::uintptr_t address = 0;  ///< Of the next batch, were it in the first row.
  std::size_t row = 0;
  std::ptrdiff_t due = 0;  ///< In batches, times `visits`.
};

/// Some columns of up to NR rows of W, as they are stored. In packed weights, each of these "rows"
/// is a bundle of them.
struct MicroPanel {
  const std::byte* first_row;
  std::size_t row_distance;  ///< In bytes.
  std::size_t rows;          ///< Where a kernel takes more, it repeats the last.
  std::size_t first_col;
  std::size_t cols;
  std::size_t lookahead;  ///< How many bytes ahead of its reads in each row the kernel prefetches.
  std::size_t early = 0;  ///< If not 0, it also prefetches from so many bytes further away.
  /// If set, the rows are neighbours. Kernels with 16 lanes then also prefetch the next
  /// micro-panel, front to back.
  bool in_order = false;
  PrefetchSchedule* schedule = nullptr;  ///< Where it has batches, decoding prefetches nothing.

  /// A fused kernel also writes the strips that RunOutliers::wanted names to `saved`, where they
  /// lie as in a panel of its NR rows.
  std::uint32_t wanted = 0;
  std::byte* saved = nullptr;

  constexpr const std::byte* row(std::size_t index) const {
    return first_row + (index < rows ? index : rows - 1) * row_distance;
  }
};

/// For load_along, in place of a pointer to each of a vector's rows, where each row's elements come
/// right after those of the row before.
struct AdjacentRows {
  const std::byte* first;

  /// That is all there is to it where a vector holds one row.
  constexpr operator const std::byte* const*() const { return &first; }
};

inline constexpr std::size_t max_mr = 12;
inline constexpr std::size_t max_lanes = 16;

/// A fused kernel reads up to so many bundles in turn, since memory delivers several streams faster
/// than one.
inline constexpr std::size_t most_bundle_streams = 8;

/// A panel stays in L1 while every token passes it, and must leave room for them.
inline constexpr std::size_t panel_budget = 16 * 1024;

/// A microkernel. `sums` is [token][NR], and each token is given from the first column of `source`.
using Multiply = void(const MicroPanel& source, const std::byte* panel,
                      const std::byte* const* tokens, float* sums);

/// Adds the outliers' products with the first `rows` rows of a panel to `sums`, which is
/// [token][NR].
using AddOutliers = void(const RunOutliers& outliers, const std::byte* panel, std::size_t rows,
                         float* sums);

/// Makes a micro-panel of plain rows a bundle of the blocks in expanded_blocks.inl.
using Expand = void(const MicroPanel& source, std::byte* bundle);

/// One microkernel, compiled for several numbers of tokens.
template <class Microkernel>
struct Tiles {
  std::size_t nr = 0;
  std::size_t mr = 0;                               ///< The tokens of the widest tile.
  std::array<Microkernel*, max_mr + 1> multiply{};  ///< By tokens; some widths are null.
  /// Whether a missing width gets the next wider tile, not a narrower one. That tile repeats the
  /// last token, and needs room for the repeats' sums.
  bool pads = false;

  constexpr Tiles() = default;
  constexpr Tiles(std::size_t rows, std::initializer_list<std::size_t> widths,
                  std::initializer_list<Microkernel*> kernels)
      : nr(rows) {
    const auto* kernel = kernels.begin();
    for (const std::size_t width : widths) {
      multiply[width] = *kernel++;
      mr = width;
    }
  }

  /// The width of the next tile, when some tokens are left. The last two tiles share about
  /// evenly, because a narrow one has too few sums in flight to fill the pipeline.
  constexpr std::size_t next_tile(std::size_t left) const {
    std::size_t width = (std::min)(mr, left <= mr ? left : (left + 1) / 2);
    while (multiply[width] == nullptr) pads ? ++width : --width;
    return width;
  }

  constexpr bool one_tile_takes(std::size_t tokens) const {
    return tokens <= mr && (pads || multiply[tokens] != nullptr);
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

  /// Multiplies some weights by `count` tokens, which `token_at(index)` finds.
  template <class Source, class TokenAt>
  void for_each_tile(const Source& source, const std::byte* panel, std::size_t count,
                     const TokenAt& token_at, float* sums) const {
    std::array<const std::byte*, max_mr> tile;
    for (std::size_t done = 0; done < count;) {
      const std::size_t width = next_tile(count - done);
      for (std::size_t t = 0; t < width; ++t) tile[t] = token_at((std::min)(done + t, count - 1));
      multiply[width](source, panel, tile.data(), sums + done * nr);
      done += width;
    }
  }
};

/// The kernel of one format, for one instruction set and one kind of activations.
struct BlockKernel {
  TokenLayout x{};
  Storage storage = Storage::plain;  ///< How W must lie in memory.

  /// These decode W anew for each tile, which pays where one tile takes all the tokens.
  Tiles<Multiply> fused{};
  bool fused_repeats = false;  ///< Whether it pays for several tiles too, while W is streamed.

  /// These read the panel that `decode` has written.
  Tiles<Multiply> from_panel{};
  void (*decode)(const MicroPanel& source, std::byte* panel) = nullptr;
  /// If not null, it brings the panel from the common form into one of the tiles' own.
  void (*arrange)(const MicroPanel& source, std::byte* panel) = nullptr;
  std::size_t kc = 0;  ///< The most columns of a panel.
  std::size_t panel_bytes = 0;
  bool schedules_prefetches = true;  ///< Whether `from_panel` prefetches W. If not, `decode` does.

  AddOutliers* add_fused_outliers = nullptr;  ///< From what the fused tiles have saved.
  AddOutliers* add_panel_outliers = nullptr;  ///< From a panel as it was before `arrange`.

  /// If not null, `from_panel` reads each pass's columns of X as this copies them to the stage.
  void (*widen)(const std::byte* token, std::size_t cols, std::byte* stage) = nullptr;
  std::size_t widened_block_bytes = 0;

  /// Of so many columns of a token, as `from_panel` reads them.
  constexpr std::size_t token_bytes(std::size_t cols) const {
    return widen ? cols / x.block_cols * widened_block_bytes : x.bytes(cols);
  }
};

}  // namespace detail
}  // namespace bitmill
