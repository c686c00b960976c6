// Which tiles of a ternary matrix hold anything.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bitmill/core/array.hpp"
#include "bitmill/ternary/trit_matrix.hpp"

namespace bitmill::detail {

/// A chunk of a bundle's columns has one 64-bit bitmap. A tile is what one bit stands for: a 64th
/// of the chunk, but at least a word.
class Activity {
 public:
  /// Counts in any case, and keeps the bitmaps if asked to.
  Status measure(const TritMatrix& w, std::size_t chunk_size, bool keep) {
    chunk_words_ = (std::max)(chunk_size / word_trits, std::size_t{1});
    tile_words_ = (std::max)(chunk_words_ / 64, std::size_t{1});
    words_ = w.words();
    chunks_ = ceil_div(words_, chunk_words_);
    if (Status status = bitmaps_.allocate(keep ? w.bundles() * chunks_ : 0); !status.ok())
      return status;

    std::size_t empty = 0;
    for (std::size_t bundle = 0; bundle < w.bundles(); ++bundle) {
      for (std::size_t first = 0; first < words_; first += tile_words_) {
        std::size_t count = 0;
        for (std::size_t word = first; word < (std::min)(first + tile_words_, words_); ++word)
          count += w.nonzeros(bundle, word);
        nonzeros_ += count;
        if (count == 0) ++empty;
        if (count != 0 && keep)
          bitmaps_[bundle * chunks_ + first / chunk_words_] |=
              std::uint64_t{1} << (first % chunk_words_ / tile_words_);
      }
    }
    const std::size_t tiles = w.bundles() * ceil_div(words_, tile_words_);
    empty_share_ = tiles == 0 ? 0 : static_cast<double>(empty) / static_cast<double>(tiles);
    return {};
  }

  std::size_t nonzeros() const { return nonzeros_; }
  double empty_share() const { return empty_share_; }
  std::size_t tile_cols() const { return tile_words_ * word_trits; }
  std::size_t chunks() const { return chunks_; }
  std::span<const std::uint64_t> bitmaps() const { return bitmaps_.span(); }

  /// Calls `visit(word)` for the words from `begin` to `end` that lie in a bundle's active tiles.
  template <class Visit>
  void for_each_active(std::size_t bundle, std::size_t begin, std::size_t end,
                       const Visit& visit) const {
    end = (std::min)(end, words_);
    const int chunk_shift = std::countr_zero(chunk_words_);
    const int tile_shift = std::countr_zero(tile_words_);
    for (std::size_t chunk = begin >> chunk_shift; chunk << chunk_shift < end; ++chunk) {
      const std::size_t start = chunk << chunk_shift;
      const std::uint64_t from_begin = ~std::uint64_t{0}
                                       << (((std::max)(begin, start) - start) >> tile_shift);
      for (std::uint64_t bits = bitmaps_[bundle * chunks_ + chunk] & from_begin; bits != 0;
           bits &= bits - 1) {
        const std::size_t first =
            start + (static_cast<std::size_t>(std::countr_zero(bits)) << tile_shift);
        if (first >= end) return;
        const std::size_t last = (std::min)(first + tile_words_, end);
        for (std::size_t word = (std::max)(first, begin); word < last; ++word) visit(word);
      }
    }
  }

 private:
  Array<std::uint64_t> bitmaps_;  // [bundle][chunk]
  std::size_t words_ = 0;
  std::size_t chunk_words_ = 1;
  std::size_t tile_words_ = 1;
  std::size_t chunks_ = 0;
  std::size_t nonzeros_ = 0;
  double empty_share_ = 0;
};

}  // namespace bitmill::detail
