// The positions of a ternary matrix's non-zero weights.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/array.hpp"
#include "bitmill/ternary/trit_matrix.hpp"

namespace bitmill::detail {

/// Lists are cut into segments of this many columns, so that the activations they point to stay in
/// cache and an entry fits in 16 bits.
inline constexpr std::size_t segment_cols = 256;

/// One segment of a bundle: a count for each row, and the rows' entries one after another. An entry
/// is twice the column within the segment, plus one for a negative weight.
struct BundleLists {
  const std::uint16_t* counts;
  const std::uint16_t* entries;
};

class IndexLists {
 public:
  Status build(const TritMatrix& w, std::size_t nonzeros) {
    constexpr std::size_t segment_words = segment_cols / word_trits;
    bundles_ = w.bundles();
    const std::size_t pieces = ceil_div(w.words(), segment_words) * bundles_;
    if (Status status = starts_.allocate(pieces); !status.ok()) return status;
    if (Status status = counts_.allocate(pieces * bundle_rows); !status.ok()) return status;
    if (Status status = entries_.allocate(nonzeros); !status.ok()) return status;

    std::size_t next = 0;
    for (std::size_t list = 0; list < pieces * bundle_rows; ++list) {
      const std::size_t row = list % (bundles_ * bundle_rows);
      const std::size_t first = list / (bundles_ * bundle_rows) * segment_words;
      if (list % bundle_rows == 0) starts_[list / bundle_rows] = next;
      for (std::size_t word = first; word < (std::min)(first + segment_words, w.words()); ++word) {
        const TritWord trits = w.get(row, word);
        for (std::uint32_t bits = trits.nonzero(); bits != 0; bits &= bits - 1) {
          const auto bit = static_cast<std::size_t>(std::countr_zero(bits));
          entries_[next++] = static_cast<std::uint16_t>(2 * ((word - first) * word_trits + bit) +
                                                        (trits[bit] < 0 ? 1 : 0));
          ++counts_[list];
        }
      }
    }
    built_ = true;
    return {};
  }

  bool built() const { return built_; }
  std::size_t bytes() const {
    return starts_.span().size_bytes() + counts_.span().size_bytes() + entries_.span().size_bytes();
  }

  BundleLists at(std::size_t segment, std::size_t bundle) const {
    const std::size_t piece = segment * bundles_ + bundle;
    return {&counts_[piece * bundle_rows], entries_.span().data() + starts_[piece]};
  }

 private:
  Array<std::size_t> starts_;    // [segment][bundle]
  Array<std::uint16_t> counts_;  // [segment][row]
  Array<std::uint16_t> entries_;
  std::size_t bundles_ = 0;
  bool built_ = false;
};

}  // namespace bitmill::detail
