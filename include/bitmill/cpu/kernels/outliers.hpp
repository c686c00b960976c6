// The values of X that Activations::int8_outliers keeps exact. int8/outlier_search.inl finds them.
//
// Rounding a block to 8 bits turns the neighbours of a very large value into zeros. So such values
// are set apart, and the rest of the block is rounded without them. The integer kernels multiply
// that rest as they would any block, and each outlier then meets its column of dequantized weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace bitmill::detail {

inline constexpr int max_activation = 127;

/// An outlier is about so many times the mean magnitude of its block's other non-zero values.
inline constexpr std::uint64_t outlier_ratio = 10;

/// No token has more than one outlier in so many columns.
inline constexpr std::size_t cols_per_outlier = 16;

/// How many a block may have. That bounds the time of a product, whatever X holds.
constexpr std::size_t room_for_outliers(std::size_t cols) {
  return cols < 64 ? cols / cols_per_outlier : cols / (2 * cols_per_outlier);
}

/// Setting some apart may show the next level of outliers. A block is searched so many times.
inline constexpr int outlier_levels = 4;

/// With block formats, the outliers of so many columns are added after those columns' blocks.
inline constexpr std::size_t outlier_run = 512;

struct Outlier {
  std::uint32_t col;
  float value;
};

/// What follows a prepared token: a count, and then its outliers by ascending column.
struct TokenOutliers {
  std::uint32_t count;

  static constexpr std::size_t bytes(std::size_t cols) {
    return sizeof(TokenOutliers) + cols / cols_per_outlier * sizeof(Outlier);
  }

  std::span<const Outlier> all() const {
    return {reinterpret_cast<const Outlier*>(this + 1), count};
  }
  void add(Outlier outlier) { reinterpret_cast<Outlier*>(this + 1)[count++] = outlier; }
};

/// The outliers of some tokens within one run of columns, by ascending column. Tokens tend to have
/// theirs in the same columns, and each column is dequantized once for all of them.
struct RunOutliers {
  struct Column {
    std::uint16_t col;  ///< Counted from the start of the run.
    std::uint16_t end;  ///< Of its terms, which start where those of the column before it end.
  };
  struct Term {
    std::uint32_t token;
    float value;
  };

  std::span<const Column> columns;
  std::span<const Term> terms;
  std::uint32_t wanted = 0;  ///< A bit for each 16 columns that hold one of them.
};

}  // namespace bitmill::detail
