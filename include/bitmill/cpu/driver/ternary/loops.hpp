// The loops around the ternary kernels.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/cpu/driver/plan.hpp"
#include "bitmill/cpu/driver/ternary/cell_walk.hpp"
#include "bitmill/cpu/driver/ternary/lane_walk.hpp"

namespace BITMILL_DETAIL {

/// One thread's work on a region. `Walk` is CellWalk or LaneWalk.
template <class Walk>
class TernaryLoops {
 public:
  static Parts cut(const Plan& plan, TokenCount tokens, std::size_t n) {
    const Blocking blocking = Walk::choose_blocking(plan, tokens, n);
    const std::size_t stage_stride = spread_stride(blocking.kc * sizeof(float));
    const Parts parts{blocking, tokens.m, n, Walk(plan, blocking).panel_bytes(),
                      blocking.staged ? blocking.mc * stage_stride : 0};
    // Few tokens take longer passes, which may need more memory than many do.
    const std::size_t few = plan.trit_kernel->fused_limit;
    if (!tokens.or_fewer || few == 0 || tokens.m <= few) return parts;
    const Parts fused = cut(plan, {few}, n);
    return fused.thread_bytes() > parts.thread_bytes() ? fused : parts;
  }

  static void run(const Plan& plan, const Parts& parts, const Tokens& x, Region region,
                  const Output& out, std::byte* scratch) {
    const TernaryLoops loops(plan, parts, x, region.rows, out, scratch);
    const Range bundles{region.rows.begin / bundle_rows, ceil_div(region.rows.end, bundle_rows)};
    const std::size_t mc = parts.blocking.mc, nc = parts.blocking.nc / bundle_rows;
    for (std::size_t t = region.tokens.begin; t < region.tokens.end; t += mc) {
      for (std::size_t first = bundles.begin; first < bundles.end; first += nc)
        loops.multiply_block(region.tokens.piece(t, mc), bundles.piece(first, nc));
    }
  }

 private:
  TernaryLoops(const Plan& plan, const Parts& parts, const Tokens& x, Range rows, const Output& out,
               std::byte* scratch)
      : kernel_(*plan.trit_kernel),
        x_(x),
        w_(*plan.w.trits),
        rows_(rows),
        out_(out),
        cut_(parts.blocking),
        walk_(plan, cut_),
        scratch_(parts.scratch(scratch)),
        stage_stride_(parts.stage_bytes / cut_.mc),
        outliers_at_(kernel_.x.outliers_at(w_.trits.cols())),
        has_outliers_(plan.keeps_outliers()) {}

  void multiply_block(Range tokens, Range bundles) const {
    const std::size_t bundle_sums = bundle_rows * cut_.mc;
    std::fill_n(scratch_.sums, bundles.size() * bundle_sums, 0.0F);
    const Range all{0, walk_.words()};
    const std::size_t pass_words = cut_.kc / word_trits;
    for (std::size_t word = 0; word < all.end; word += pass_words) {
      const Range words = all.piece(word, pass_words);
      walk_.multiply(
          {tokens_at(tokens, words), bundles, words, scratch_.panel, scratch_.sums, bundle_sums});
    }
    for (std::size_t bundle = bundles.begin; bundle < bundles.end; ++bundle) {
      const float* sums = scratch_.sums + (bundle - bundles.begin) * bundle_sums;
      kernel_.transpose_sums ? transpose_out(tokens, bundle, sums)
                             : write_out(tokens, bundle, sums);
    }
  }

  /// Staging copies floats side by side, and pads them with zeros like the weights.
  PassTokens tokens_at(Range tokens, Range words) const {
    const std::size_t skipped = words.begin * kernel_.x.block_bytes;
    if (!cut_.staged) return {kernel_.x.reads_floats() ? x_.floats : x_.prepared, tokens, skipped};
    const std::size_t length = words.size() * kernel_.x.block_bytes;
    const std::size_t bytes = w_.trits.cols_in(words) * sizeof(float);
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::byte* const to = scratch_.stage + t * stage_stride_;
      std::memcpy(to, x_.floats[tokens.begin + t] + skipped, bytes);
      std::memset(to + bytes, 0, length - bytes);
    }
    return {{{scratch_.stage, tokens.size(), length, stage_stride_}}, {0, tokens.size()}, 0};
  }

  /// For sums that are [row][token].
  void transpose_out(Range tokens, std::size_t bundle, const float* sums) const {
    std::array<const std::byte*, bundle_rows> rows;
    for (std::size_t i = 0; i < bundle_rows; ++i)
      rows[i] = reinterpret_cast<const std::byte*>(sums + i * cut_.mc);
    alignas(cache_line) std::array<float, max_token_block * bundle_rows> by_token;
    for (std::size_t i = 0; i < bundle_rows; i += kernel_.lanes)
      kernel_.transpose_sums(&rows[i], tokens.size(), bundle_rows, &by_token[i]);
    write_out(tokens, bundle, by_token.data());
  }

  /// The sums are [token][row]. A bundle may reach past either end of the region.
  void write_out(Range tokens, std::size_t bundle, const float* sums) const {
    const Range rows = rows_.within({bundle * bundle_rows, (bundle + 1) * bundle_rows});
    const std::size_t first = rows.begin % bundle_rows;
    std::array<float, bundle_rows> row_scales{};
    std::copy_n(&w_.scales[rows.begin], rows.size(), &row_scales[first]);

    for (std::size_t token = tokens.begin; token < tokens.end; ++token, sums += bundle_rows) {
      const auto bits = read<std::array<std::int32_t, bundle_rows>>(sums);
      auto values = std::bit_cast<std::array<float, bundle_rows>>(bits);
      if (!kernel_.x.reads_floats()) {
        for (std::size_t i = 0; i < bundle_rows; ++i) values[i] = static_cast<float>(bits[i]);
      }
      const std::byte* const outliers = x_.prepared[token] + outliers_at_;
      const auto token_scale = read<float>(outliers - sizeof(float));
      for (float& value : values) value *= token_scale;
      if (has_outliers_)
        kernel_.add_outliers(*reinterpret_cast<const TokenOutliers*>(outliers), w_.trits, bundle,
                             values.data());
      for (std::size_t i = 0; i < bundle_rows; ++i) values[i] *= row_scales[i];

      std::byte* const to = out_.at(token, rows.begin);
      const void* const from =
          out_.integers ? static_cast<const void*>(&bits[first]) : &values[first];
      rows.size() == bundle_rows ? std::memcpy(to, from, sizeof(values))
                                 : std::memcpy(to, from, rows.size() * sizeof(float));
      prefetch<cache_line>(reinterpret_cast<std::uintptr_t>(to) + 2 * cache_line);
    }
  }

  const TritKernel& kernel_;
  const Tokens& x_;
  const TernaryData& w_;
  const Range rows_;
  const Output& out_;
  const Blocking& cut_;
  const Walk walk_;
  const Scratch scratch_;
  const std::size_t stage_stride_;
  const std::size_t outliers_at_;  // in a prepared token, just after its scale
  const bool has_outliers_;
};

template <class Walk>
inline constexpr Loops ternary_loops{TernaryLoops<Walk>::cut, TernaryLoops<Walk>::run};

}  // namespace BITMILL_DETAIL
