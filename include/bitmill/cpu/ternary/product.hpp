// The loops around the ternary kernels, and their epilogue.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/ternary/cell_walk.hpp"
#include "bitmill/cpu/ternary/lane_walk.hpp"
#include "bitmill/cpu/ternary/tokens.hpp"

namespace bitmill::detail {

/// Already checked, with M, N and K above zero. Y gets the integer sums where X is planes, and
/// floats otherwise.
struct TernaryOperands {
  const TernaryInput& x;
  const TernaryData& w;
  const OutputRows& y;
};

inline namespace BITMILL_FLAGS_NAMESPACE {

/// `Walk` is CellWalk or LaneWalk.
template <class Walk>
class TernaryProduct {
 public:
  TernaryProduct(const TernaryOperands& operands, const TritKernels& kernels, const Walk& walk)
      : in_(operands),
        kernels_(kernels),
        walk_(walk),
        blocking_(walk.blocking()),
        stage_stride_(blocking_.staged ? spread_stride(blocking_.cols * sizeof(float)) : 0) {}

  /// Fails only for lack of memory, and then before Y is touched.
  Status run(ContextState& context) {
    const Schedule schedule(context, blocking_, in_.x.count(), in_.w.trits.rows(),
                            walk_.panel_bytes(), blocking_.tokens * stage_stride_);
    const auto prepared = prepare_tokens(schedule, in_.x, in_.w.trits, kernels_);
    if (!prepared.ok()) return prepared.status();
    tokens_ = *prepared;

    schedule.for_each_part([&](Range tokens, Range all_rows, const Workspace& space) {
      for (std::size_t first = all_rows.begin; first < all_rows.end; first += blocking_.rows) {
        const Range rows = all_rows.piece(first, blocking_.rows);
        multiply_block(tokens, {first / band_height, ceil_div(rows.end, band_height)}, space);
      }
    });
    return {};
  }

 private:
  void multiply_block(Range tokens, Range bands, const Workspace& space) const {
    const std::size_t band_sums = band_height * blocking_.tokens;
    std::fill_n(space.sums, bands.size() * band_sums, 0.0F);
    const Range all{0, walk_.words()};
    const std::size_t step_words = blocking_.cols / word_trits;
    for (std::size_t word = 0; word < all.end; word += step_words) {
      const Range words = all.piece(word, step_words);
      walk_.multiply(
          {tokens_at(tokens, words, space), bands, words, space.panel, space.sums, band_sums});
    }
    for (std::size_t band = bands.begin; band < bands.end; ++band) {
      const float* sums = space.sums + (band - bands.begin) * band_sums;
      kernels_.transpose_sums ? transpose_out(tokens, band, sums) : write_out(tokens, band, sums);
    }
  }

  /// Staging copies floats side by side, and pads them with zeros like the weights.
  StepTokens tokens_at(Range tokens, Range words, const Workspace& space) const {
    const std::size_t length = words.size() * word_bytes(kernels_.form);
    const StepTokens rows{tokens_.rows, tokens, words.begin * word_bytes(kernels_.form)};
    if (!blocking_.staged) return rows;
    const std::size_t bytes = in_.w.trits.cols_in(words) * sizeof(float);
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::byte* const to = space.stage + t * stage_stride_;
      std::memcpy(to, rows[t], bytes);
      std::memset(to + bytes, 0, length - bytes);
    }
    return {{space.stage, tokens.size(), length, stage_stride_}, {0, tokens.size()}, 0};
  }

  /// For sums that are [row][token].
  void transpose_out(Range tokens, std::size_t band, const float* sums) const {
    std::array<const std::byte*, band_height> rows;
    for (std::size_t i = 0; i < band_height; ++i)
      rows[i] = reinterpret_cast<const std::byte*>(sums + i * blocking_.tokens);
    alignas(cache_line) std::array<float, max_token_block * band_height> by_token;
    for (std::size_t i = 0; i < band_height; i += kernels_.lanes)
      kernels_.transpose_sums(&rows[i], tokens.size(), band_height, &by_token[i]);
    write_out(tokens, band, by_token.data());
  }

  /// The epilogue: all that happens to a finished sum. The sums are [token][row].
  void write_out(Range tokens, std::size_t band, const float* sums) const {
    const Range rows = Range{0, in_.w.trits.rows()}.piece(band * band_height, band_height);
    std::array<float, band_height> row_scales{};
    std::copy_n(&in_.w.scales[rows.begin], rows.size(), row_scales.begin());

    for (std::size_t t = 0; t < tokens.size(); ++t) {
      const auto bits = read<std::array<std::int32_t, band_height>>(sums + t * band_height);
      auto values = std::bit_cast<std::array<float, band_height>>(bits);
      if (kernels_.form != TokenForm::floats) {
        for (std::size_t i = 0; i < band_height; ++i) values[i] = static_cast<float>(bits[i]);
      }
      const float token_scale = tokens_.scale(tokens.begin + t);
      for (std::size_t i = 0; i < band_height; ++i)
        values[i] = values[i] * token_scale * row_scales[i];

      const void* const from = in_.x.planes ? static_cast<const void*>(bits.data()) : values.data();
      std::byte* const to = in_.y[tokens.begin + t] + rows.begin * sizeof(float);
      prefetch<cache_line>(reinterpret_cast<std::uintptr_t>(to) + 2 * cache_line);
      rows.size() == band_height ? std::memcpy(to, from, sizeof(values))
                                 : std::memcpy(to, from, rows.size() * sizeof(float));
    }
  }

  const TernaryOperands& in_;
  const TritKernels& kernels_;
  const Walk& walk_;
  const Blocking& blocking_;
  const std::size_t stage_stride_;
  Tokens tokens_{};
};

inline Status run_ternary(ContextState& context, const TernaryOperands& in, TernaryKernel kernel,
                          const TritKernels& kernels) {
  const std::size_t m = in.x.count();
  if (kernels.transpose_sums) {
    const LaneWalk walk(in.w, kernels, m, context.pool.threads());
    return TernaryProduct(in, kernels, walk).run(context);
  }
  const CellWalk walk(in.w, kernels, m, kernel == TernaryKernel::plane_skipping);
  return TernaryProduct(in, kernels, walk).run(context);
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
