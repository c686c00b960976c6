// What each ternary kernel is expected to take, in nanoseconds for 1000 weights on two cores. Only
// the ratios matter. `./dev bench dispatch` shows how well they fit a machine.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "bitmill/core/checked.hpp"

namespace bitmill::detail {

/// Of a kernel that visits cells.
struct CellCosts {
  double memory;  ///< Reading the weights, which overlaps the rest.
  double decode;  ///< Once. Up to two tokens decode for themselves instead,
  double fused;   ///< at this much each.
  double token;

  constexpr double work(double m) const { return m <= 2 ? fused * m : decode + token * m; }
  constexpr double at(double m) const { return (std::max)(memory, work(m)); }

  /// `active` is the share of the cells that are not empty.
  double skipping(double m, double active, bool has_compact_copy) const {
    if (has_compact_copy) return at(m) * (0.07 + active);
    // Without the compact copy, cells are looked up in the bitmaps and fetched one by one.
    return (std::max)(memory * (9 + 7 * active) / 11, 5 * active + work(m) * (0.04 + active));
  }
};

struct LinearCost {
  double fixed;
  double each;

  constexpr double at(std::size_t count) const { return fixed + each * static_cast<double>(count); }
};

struct TernaryCosts {
  CellCosts bytes;       ///< With 8-bit dot products.
  CellCosts byte_pairs;  ///< Without them.
  CellCosts floats;
  CellCosts bits;
  std::size_t lanes;
  LinearCost list_pass;     ///< By vectors of tokens.
  LinearCost list_entries;  ///< The same, if no weight were zero.
  LinearCost table_pass;    ///< By the tokens that share a lane.

  /// A pass over the lists serves up to 64 tokens.
  double lists(std::size_t m, double sparsity) const {
    const std::size_t vectors = std::bit_ceil(ceil_div((std::min<std::size_t>)(m, 64), lanes));
    const double pass = list_pass.at(vectors) + (1 - sparsity) * list_entries.at(vectors);
    return pass * static_cast<double>(ceil_div(m, 64));
  }

  /// A pass over W serves a whole block of tokens. Building its tables takes as long as 300 rows,
  /// and a lone block builds them in each thread.
  double tables(std::size_t m, std::size_t n, std::size_t nc, std::size_t fields) const {
    const std::size_t blocks = ceil_div(m, fields * 16);
    const auto rows = static_cast<double>(std::clamp<std::size_t>(blocks == 1 ? n / 2 : n, 1, nc));
    return static_cast<double>(blocks) * table_pass.at(fields) * (1 + 300 / rows);
  }
};

/// Measured with `avx2` on Zen 3. Its `bytes` are an estimate from the counts of instructions.
inline constexpr TernaryCosts narrow_costs{.bytes = {7.5, 2.3, 3.4, 2},
                                           .byte_pairs = {7.5, 2.3, 4.5, 4.05},
                                           .floats = {7.5, 24, 24.5, 11.3},
                                           .bits = {10.5, 6.5, 6.8, 2.7},
                                           .lanes = 8,
                                           .list_pass = {12.5, 3},
                                           .list_entries = {305, 101},
                                           .table_pass = {76, 7.7}};

/// Measured with `avx512_vpopcnt` on Zen 4. Its `byte_pairs` are an estimate.
inline constexpr TernaryCosts wide_costs{.bytes = {8.3, 1.5, 4, 2.7},
                                         .byte_pairs = {8.3, 1.5, 4, 3.6},
                                         .floats = {8.3, 24, 16.3, 10},
                                         .bits = {10.6, 9, 6, 1.25},
                                         .lanes = 16,
                                         .list_pass = {7.5, 5.6},
                                         .list_entries = {320, 135},
                                         .table_pass = {60, 16}};

/// Measured with `avx512_vpopcnt` on Zen 5. Its `byte_pairs` are an estimate.
inline constexpr TernaryCosts zen5_costs{.bytes = {8.5, 2, 3.5, 1.75},
                                         .byte_pairs = {8.5, 2, 3.5, 2.4},
                                         .floats = {8.5, 24, 13, 5.6},
                                         .bits = {8.2, 1.5, 3, 0.7},
                                         .lanes = 16,
                                         .list_pass = {12, 3},
                                         .list_entries = {265, 70},
                                         .table_pass = {46, 2}};

}  // namespace bitmill::detail
