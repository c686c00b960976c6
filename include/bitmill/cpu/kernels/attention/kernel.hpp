// How the kernels of attention describe themselves to their loops.
//
// Attention visits the cache a block of 64 keys at a time, and for each head decodes the block into
// two panels of floats. Both products then have the same form, and one microkernel does them:
//
//    scores [query][64 keys]     =  Q [query][k]       x  keys   [k][64 keys]
//    sums   [query][64 columns] +=  P [query][key]     x  values [key][64 columns]
//
// A "query" is one head of one token, and P is the exponential of its scores.
#pragma once

#include <cstddef>
#include <cstdint>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/platform/prefetch.hpp"

namespace bitmill::detail {

inline constexpr std::size_t key_block = 64;

/// So many queries go through both products together, while their scores stay in L1.
inline constexpr std::size_t query_group = 48;

inline constexpr std::size_t few_queries = 12;

/// Where a query's running softmax lies in an array of floats:
///
///     | sums of P * V, padded | 16 sums of P, by key modulo 16 | the largest score | padding |
///
/// P is exp(score - the largest score).
struct SoftmaxLayout {
  static constexpr std::size_t line = 16;

  std::size_t width;  ///< Of a head of V.

  constexpr std::size_t totals_at() const { return round_up(width, line); }
  constexpr std::size_t largest_at() const { return totals_at() + line; }
  constexpr std::size_t size() const { return largest_at() + line; }
};

/// Some bytes of every so many rows of a block, which the kernels prefetch a little at a time
/// between their operations. The rows take turns, as memory delivers several streams faster than
/// one.
struct RowsAhead {
  static constexpr std::size_t step = 2 * cache_line;

  const std::byte* const* rows;
  std::size_t first_row;
  std::size_t distance;
  Range bytes;
  std::size_t row = first_row;

  BITMILL_INLINE void next() {
    if (bytes.begin >= bytes.end) return;
    prefetch<step, Cache::l2>(reinterpret_cast<std::uintptr_t>(rows[row]) + bytes.begin);
    row += distance;
    if (row < key_block) return;
    row = first_row;
    bytes.begin += step;
  }
};

/// One head of a block of K or of V.
struct CacheBlock {
  const std::byte* const* rows;  ///< One for each key.
  std::size_t head_at;           ///< Bytes from the start of a row.
  std::size_t width;
  float* panel;  ///< Where it is decoded to. Values have one panel for each 64 columns.
  RowsAhead* ahead;
};

/// Some queries, and the block that they meet.
struct QueryBlock {
  std::size_t count;
  const float* q;             ///< [query][keys.width], scaled.
  const float* const* masks;  ///< For each query, null or what is added to its scores.
  float soft_cap;

  CacheBlock keys;
  CacheBlock values;
  Range seen;  ///< No query sees the keys outside it.

  float* scores;  ///< Room for those of a query_group.
  float* softmaxes;
};

struct AttentionKernel {
  void (*decode_keys)(const CacheBlock& block);
  void (*decode_values)(const CacheBlock& block);
  /// Adds the block to each query's softmax.
  void (*attend)(const QueryBlock& block);
  /// Or null. It does all the three at once, and is quicker for up to `few_queries`.
  void (*attend_in_place)(const QueryBlock& block);
  /// Adds a query's softmax over later keys to that over earlier ones.
  void (*merge)(float* earlier, const float* later, SoftmaxLayout layout);
  /// Divides the sums of P * V by that of P.
  void (*finish)(float* softmax, SoftmaxLayout layout);
};

}  // namespace bitmill::detail
