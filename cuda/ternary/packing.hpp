// Packing planes into the cells of cells.hpp, on the host and a band at a time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <span>

#include "bitmill/ternary/planes.hpp"
#include "ternary/cells.hpp"

namespace bitmill::detail::cu::ternary {

/// The words of a cell, lane after lane.
using CellWords = std::array<std::array<u32, cell_tiles>, warp_lanes>;

/// The rows of a band. Those past the last row are zeros.
class Band {
 public:
  Band(const PlanesView& planes, std::size_t band)
      : planes_(planes), first_row_(band * band_rows) {}

  std::size_t tiles() const { return words_for(planes_.cols); }

  TritWord word(unsigned row, std::size_t tile) const {
    return first_row_ + row < planes_.rows ? word_of(planes_, first_row_ + row, tile) : TritWord{};
  }

  bool is_empty(std::size_t tile) const {
    for (unsigned row = 0; row < band_rows; ++row) {
      if (word(row, tile).nonzero() != 0) return false;
    }
    return true;
  }

  /// Puts a tile in one of the four slots of a cell that began as zeros.
  void pack_tile(std::size_t tile, CellWords& cell, std::size_t slot) const {
    static constexpr auto spread = [] {
      std::array<u32, 1U << piece_cols> table{};
      for (u32 bits = 0; bits < table.size(); ++bits) {
        for (unsigned i = 0; i < piece_cols; ++i) table[bits] |= (bits >> i & 1) << trit_bit(1, i);
      }
      return table;
    }();
    for (unsigned row = 0; row < band_rows; ++row) {
      const TritWord trits = word(row, tile);
      for (unsigned piece = 0; piece < tile_pieces; ++piece) {
        const auto part = [&](u32 plane) { return spread[plane >> (piece * piece_cols) & 0xFF]; };
        cell[row / 2 * tile_pieces + piece][slot] |=
            (part(trits.nonzero()) | part(trits.minus) << 1)
            << (trit_bit(row % 2, 0) - trit_bit(1, 0));
      }
    }
  }

 private:
  PlanesView planes_;
  std::size_t first_row_;
};

// Each form says how many cells a band takes, and fills that many, which begin as zeros.

struct DenseForm {
  static constexpr std::size_t places_per_cell = 0;

  static std::size_t count(const Band& band) { return cells_for(band.tiles() * tile_cols); }

  static void fill(const Band& band, CellWords* cells, u32* /*places*/) {
    for (std::size_t tile = 0; tile < band.tiles(); ++tile)
      band.pack_tile(tile, cells[tile / cell_tiles], tile % cell_tiles);
  }
};

struct TileForm {
  static constexpr std::size_t places_per_cell = cell_tiles;

  static std::size_t count(const Band& band) {
    std::size_t active = 0;
    for (std::size_t tile = 0; tile < band.tiles(); ++tile) active += band.is_empty(tile) ? 0U : 1U;
    return ceil_div(active, cell_tiles);
  }

  static void fill(const Band& band, CellWords* cells, u32* places) {
    std::size_t active = 0;
    for (std::size_t tile = 0; tile < band.tiles(); ++tile) {
      if (band.is_empty(tile)) continue;
      band.pack_tile(tile, cells[active / cell_tiles], active % cell_tiles);
      places[active++] = static_cast<u32>(tile);
    }
  }
};

/// In each segment, every row's list is padded to the longest of the band.
class ListForm {
 public:
  static constexpr std::size_t places_per_cell = 1;

  static std::size_t count(const Band& band) {
    std::size_t cells = 0;
    for (std::size_t first = 0; first < band.tiles(); first += segment_tiles)
      cells += segment_cells(band, first);
    return cells;
  }

  static void fill(const Band& band, CellWords* cells, u32* places) {
    for (std::size_t first = 0; first < band.tiles(); first += segment_tiles) {
      for (unsigned row = 0; row < band_rows; ++row) fill_row(band, first, row, cells);
      const std::size_t used = segment_cells(band, first);
      places = std::fill_n(places, used, static_cast<u32>(first * tile_cols));
      cells += used;
    }
  }

 private:
  static constexpr std::size_t segment_tiles = segment_cols / tile_cols;
  static constexpr std::size_t row_entries = cell_entries / band_rows;

  static std::size_t segment_end(const Band& band, std::size_t first) {
    return (std::min)(first + segment_tiles, band.tiles());
  }

  static std::size_t segment_cells(const Band& band, std::size_t first) {
    int longest = 0;
    for (unsigned row = 0; row < band_rows; ++row) {
      int length = 0;
      for (std::size_t tile = first; tile < segment_end(band, first); ++tile)
        length += std::popcount(band.word(row, tile).nonzero());
      longest = (std::max)(longest, length);
    }
    return ceil_div(static_cast<std::size_t>(longest), row_entries);
  }

  /// Neighbours in a list go to neighbouring lanes, whose loads then tend to share cache lines.
  static void fill_row(const Band& band, std::size_t first, unsigned row, CellWords* cells) {
    std::size_t at = 0;
    for (std::size_t tile = first; tile < segment_end(band, first); ++tile) {
      const TritWord trits = band.word(row, tile);
      for (u32 left = trits.nonzero(); left != 0; left &= left - 1, ++at) {
        const auto bit = static_cast<std::size_t>(std::countr_zero(left));
        const u32 entry = (static_cast<u32>(trits[bit]) & 3) << entry_column_bits |
                          static_cast<u32>((tile - first) * tile_cols + bit);
        const std::size_t slot = row % 2 * cell_tiles + at % row_entries / tile_pieces;
        cells[at / row_entries][row / 2 * tile_pieces + at % tile_pieces][slot / 2] |=
            entry << (16 * (slot % 2));
      }
    }
  }
};

}  // namespace bitmill::detail::cu::ternary
