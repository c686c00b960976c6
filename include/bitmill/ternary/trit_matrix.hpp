// How ternary weights lie in memory: two bits each, in one layout for every kernel.
//
// A cell is one word (32 k) of a bundle of 16 rows, with a row in each 32-bit lane:
//
//            lane 0          lane 1
//   half 0 | row 0, k 0-15  | row 1, k 0-15  | ...      bits 2s and 2s + 1 of a lane's byte b are
//   half 1 | row 0, k 16-31 | row 1, k 16-31 | ...      trit + 1, for k = 16 * half + 4s + b
//
// A shift and a mask give four consecutive k as bytes. A code's low bit says "zero" and its high
// bit "plus", so the bit planes are as near.
//
// Cells are dealt out to four streams by word, since memory delivers four long streams faster
// than one.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/bundle.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/ternary/planes.hpp"

namespace bitmill::detail {

inline constexpr std::size_t cell_streams = 4;

struct Cell {
  std::uint32_t halves[2][bundle_rows];
};

/// Bit i of the nibble becomes the low bit of byte i.
constexpr std::uint32_t nibble_to_bytes(std::uint32_t nibble) {
  return ((nibble & 15) * 0x00204081) & 0x01010101;
}

/// Moves 16 bits to where the low bits of their codes go.
constexpr std::uint32_t spread_half(std::uint32_t bits) {
  return nibble_to_bytes(bits) | (nibble_to_bytes(bits >> 4) << 2) |
         (nibble_to_bytes(bits >> 8) << 4) | (nibble_to_bytes(bits >> 12) << 6);
}

constexpr std::uint32_t collect_half(std::uint32_t codes) {
  std::uint32_t bits = 0;
  for (int s = 0; s < 4; ++s)
    bits |= ((((codes >> (2 * s)) & 0x01010101) * 0x01020408) >> 24) << (4 * s);
  return bits;
}

class TritMatrix {
 public:
  /// Makes it a matrix of zeros. So is all padding, for good.
  Status allocate(std::size_t rows, std::size_t cols) {
    rows_ = rows;
    cols_ = cols;
    bundle_bytes_ = padded_words() / cell_streams * sizeof(Cell);
    const auto bytes = checked_mul(bundles(), bundle_bytes_ * cell_streams);
    if (Status status = cells_.reserve(bytes.value_or(SIZE_MAX)); !status.ok()) return status;
    std::memset(cells_.data(), 0x55, cells_.size());
    return {};
  }

  std::size_t rows() const { return rows_; }
  std::size_t cols() const { return cols_; }
  std::size_t bundles() const { return ceil_div(rows_, bundle_rows); }
  std::size_t words() const { return words_for(cols_); }
  std::size_t padded_words() const { return round_up(words(), cell_streams); }
  std::size_t bytes() const { return cells_.size(); }

  /// Of some words, the columns that are not padding.
  std::size_t cols_in(Range words) const {
    return (std::min)(words.end * word_trits, cols_) - words.begin * word_trits;
  }

  /// A cell lies at `bundle_start(bundle) + cell_offset(word)`.
  std::size_t bundle_bytes() const { return bundle_bytes_; }
  std::byte* bundle_start(std::size_t bundle) const {
    return cells_.data() + bundle * bundle_bytes_;
  }
  std::size_t cell_offset(std::size_t word) const {
    return word % cell_streams * bundles() * bundle_bytes_ + word / cell_streams * sizeof(Cell);
  }

  void set(std::size_t row, std::size_t word, TritWord trits) {
    for (std::size_t half = 0; half < 2; ++half) {
      lane(row, word, half) = spread_half(~trits.nonzero() >> (16 * half)) |
                              (spread_half(trits.plus >> (16 * half)) << 1);
    }
  }

  TritWord get(std::size_t row, std::size_t word) const {
    const std::uint32_t first = lane(row, word, 0);
    const std::uint32_t second = lane(row, word, 1);
    const std::uint32_t zero = collect_half(first) | (collect_half(second) << 16);
    const std::uint32_t plus = collect_half(first >> 1) | (collect_half(second >> 1) << 16);
    return {plus, ~(zero | plus)};
  }

  std::size_t nonzeros(std::size_t bundle, std::size_t word) const {
    std::size_t count = 0;
    for (const auto& half : cell(bundle, word).halves) {
      for (std::size_t row = 0; row < bundle_rows; row += 2) {
        count += static_cast<std::size_t>(
            std::popcount((~half[row] & 0x55555555) | ((~half[row + 1] & 0x55555555) << 1)));
      }
    }
    return count;
  }

 private:
  Cell& cell(std::size_t bundle, std::size_t word) const {
    return *reinterpret_cast<Cell*>(bundle_start(bundle) + cell_offset(word));
  }

  std::uint32_t& lane(std::size_t row, std::size_t word, std::size_t half) const {
    return cell(row / bundle_rows, word).halves[half][row % bundle_rows];
  }

  Buffer cells_;
  std::size_t rows_ = 0;
  std::size_t cols_ = 0;
  std::size_t bundle_bytes_ = 0;
};

}  // namespace bitmill::detail
