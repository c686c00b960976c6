// The loops around the ternary kernels, and their epilogue.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/prefetch.hpp"
#include "bitmill/cpu/ternary/blocking.hpp"
#include "bitmill/cpu/ternary/tokens.hpp"
#include "bitmill/ternary/builder.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

class TernaryProduct {
 public:
  /// For M, N and K above zero. Y gets the integer sums where X is planes, and floats otherwise.
  TernaryProduct(ContextState& context, const TernaryInput& x, const TernaryData& w,
                 const OutputRows& y, TernaryKernel kernel, const TritKernels& kernels)
      : context_(context),
        x_(x),
        w_(w),
        y_(y),
        kernels_(kernels),
        listed_(kernel == TernaryKernel::index_lists),
        skipping_(kernel == TernaryKernel::plane_skipping),
        blocking_(listed_ ? choose_list_blocking(kernels, x.count(), w.trits.rows(),
                                                 context.pool.threads())
                          : choose_cell_blocking(kernels, x.count(), w.trits.cols(),
                                                 skipping_ ? 1 - w.activity.empty_share() : 1)),
        step_words_(blocking_.cols / word_trits),
        visit_bytes_(round_up(2 * step_words_ * sizeof(Visit), cache_line)),
        stage_stride_(blocking_.staged ? spread_stride(blocking_.cols * sizeof(float)) : 0) {}

  /// Fails only for lack of memory, and then before Y is touched.
  Status run() {
    const std::size_t panel_bytes = blocking_.fused ? 0 : step_words_ * kernels_.panel_cell_bytes;
    const Schedule schedule(context_, blocking_, x_.count(), w_.trits.rows(),
                            visit_bytes_ + panel_bytes, blocking_.tokens * stage_stride_);
    const auto prepared = prepare_tokens(schedule, x_, w_.trits, kernels_);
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
  std::size_t band_sums() const { return band_height * blocking_.tokens; }

  void multiply_block(Range tokens, Range bands, const Workspace& space) const {
    std::fill_n(space.sums, bands.size() * band_sums(), 0.0F);
    const Range all{0, listed_ ? w_.trits.words() : w_.trits.padded_words()};
    for (std::size_t word = 0; word < all.end; word += step_words_) {
      const Range words = all.piece(word, step_words_);
      listed_ ? multiply_lists(tokens, bands, words, space)
              : multiply_cells(tokens, bands, words, space);
    }
    for (std::size_t band = bands.begin; band < bands.end; ++band) {
      write_out(tokens, band, space.sums + (band - bands.begin) * band_sums());
    }
  }

  /// Of some words, the columns that X really has.
  std::size_t cols_of(Range words) const {
    return (std::min)(words.end * word_trits, w_.trits.cols()) - words.begin * word_trits;
  }

  const std::byte* token_at(std::size_t token, Range words) const {
    return tokens_.rows[token] + words.begin * word_bytes(kernels_.form);
  }

  void multiply_lists(Range tokens, Range bands, Range words, const Workspace& space) const {
    auto* const columns = reinterpret_cast<float*>(space.stage);
    for (std::size_t first = 0; first < blocking_.tokens; first += kernels_.lanes) {
      std::array<const std::byte*, max_lanes> from;
      for (std::size_t lane = 0; lane < kernels_.lanes; ++lane) {
        from[lane] = token_at((std::min)(tokens.begin + first + lane, tokens.end - 1), words);
      }
      kernels_.transpose(from.data(), cols_of(words), blocking_.tokens, columns + first);
    }
    MultiplyLists* const multiply = kernels_.from_lists.multiply[blocking_.tokens / kernels_.lanes];
    for (std::size_t band = bands.begin; band < bands.end; ++band) {
      multiply(w_.lists.at(words.begin / step_words_, band), columns,
               space.sums + (band - bands.begin) * band_sums());
    }
  }

  /// Lists the cells of a band to multiply, and returns how many they are.
  std::size_t list_visits(std::size_t band, Range words, Visit* out) const {
    std::array<std::size_t, stripes> stripe_at;
    for (std::size_t i = 0; i < stripes; ++i) stripe_at[i] = w_.trits.cell_offset(i);
    const std::size_t bytes = word_bytes(kernels_.form);
    std::size_t count = 0;
    const auto add = [&](std::size_t word) {
      out[count++] = {stripe_at[word % stripes] + word / stripes * sizeof(Cell),
                      (word - words.begin) * bytes};
    };
    if (skipping_) {
      w_.activity.for_each_active(band, words.begin, words.end, add);
    } else {
      for (std::size_t word = words.begin; word < words.end; ++word) add(word);
    }
    return count;
  }

  void multiply_cells(Range tokens, Range bands, Range words, const Workspace& space) const {
    if (blocking_.staged) stage(tokens, words, space);
    const bool whole_rows = blocking_.fused && words.size() == w_.trits.padded_words();
    if (whole_rows && skipping_ && w_.compact.built())
      return multiply_compact(tokens, bands, words, space);
    auto* visits = reinterpret_cast<Visit*>(space.panel);
    Visit* next = skipping_ ? visits + step_words_ : visits;
    std::size_t count = list_visits(bands.begin, words, visits);

    // A band that is read whole leads straight into the next; else that one's cells are fetched.
    const bool unbroken = whole_rows && !skipping_;
    const std::size_t lookahead = unbroken ? stripe_lookahead : w_.trits.band_bytes();

    for (std::size_t band = bands.begin; band < bands.end; ++band) {
      const std::byte* const start = w_.trits.band_start(band);
      const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(start) + lookahead;
      std::size_t next_count = count;
      if (skipping_) {
        next_count = band + 1 < w_.trits.bands() ? list_visits(band + 1, words, next) : 0;
        for (std::size_t i = next_count; i < count; ++i)
          next[i] = next_count != 0 ? next[0] : visits[0];
        for (std::size_t i = count; i < next_count; ++i)
          prefetch<sizeof(Cell)>(ahead + next[i].cell);
      }
      if (count != 0) {
        multiply_band(tokens, words, {start, visits, count, ahead, next}, space,
                      space.sums + (band - bands.begin) * band_sums());
      }
      std::swap(visits, next);
      count = next_count;
    }
  }

  void multiply_compact(Range tokens, Range bands, Range words, const Workspace& space) const {
    auto* const visits = reinterpret_cast<Visit*>(space.panel);
    const std::size_t bytes = word_bytes(kernels_.form);
    for (std::size_t band = bands.begin; band < bands.end; ++band) {
      const auto active = w_.compact.words(band);
      for (std::size_t i = 0; i < active.size(); ++i)
        visits[i] = {i * sizeof(Cell), active[i] * bytes};
      const std::byte* const start = w_.compact.band_start(band);
      const std::uintptr_t ahead =
          reinterpret_cast<std::uintptr_t>(start) + stripes * stripe_lookahead;
      multiply_band(tokens, words, {start, visits, active.size(), ahead, visits}, space,
                    space.sums + (band - bands.begin) * band_sums());
    }
  }

  /// Copies floats side by side, and pads them with zeros like the weights.
  void stage(Range tokens, Range words, const Workspace& space) const {
    const std::size_t bytes = cols_of(words) * sizeof(float);
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::byte* const to = space.stage + t * stage_stride_;
      std::memcpy(to, token_at(tokens.begin + t, words), bytes);
      std::memset(to + bytes, 0, words.size() * word_bytes(TokenForm::floats) - bytes);
    }
  }

  void multiply_band(Range tokens, Range words, const TritBand& band, const Workspace& space,
                     float* sums) const {
    std::byte* const panel = space.panel + visit_bytes_;
    if (!blocking_.fused) kernels_.unpack(band, panel);
    const std::byte* const first = blocking_.staged ? space.stage : token_at(tokens.begin, words);
    const std::size_t stride = blocking_.staged ? stage_stride_ : tokens_.rows.stride;
    (blocking_.fused ? kernels_.fused : kernels_.from_panel)
        .for_each_tile(
            band, panel, tokens.size(), [&](std::size_t t) { return first + t * stride; }, sums);
  }

  /// The epilogue: all that happens to a finished sum.
  void write_out(Range tokens, std::size_t band, const float* sums) const {
    const Range rows = Range{0, w_.trits.rows()}.piece(band * band_height, band_height);
    const std::size_t row_step = listed_ ? blocking_.tokens : 1;
    const std::size_t token_step = listed_ ? 1 : band_height;
    std::array<float, band_height> row_scales{};
    std::copy_n(&w_.scales[rows.begin], rows.size(), row_scales.begin());

    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::array<std::int32_t, band_height> bits;
      for (std::size_t i = 0; i < band_height; ++i)
        bits[i] = read<std::int32_t>(sums + t * token_step + i * row_step);
      auto values = std::bit_cast<std::array<float, band_height>>(bits);
      if (kernels_.form != TokenForm::floats) {
        for (std::size_t i = 0; i < band_height; ++i) values[i] = static_cast<float>(bits[i]);
      }
      const float token_scale = tokens_.scale(tokens.begin + t);
      for (std::size_t i = 0; i < band_height; ++i)
        values[i] = values[i] * token_scale * row_scales[i];

      const void* const from = x_.planes ? static_cast<const void*>(bits.data()) : values.data();
      std::byte* const to = y_[tokens.begin + t] + rows.begin * sizeof(float);
      rows.size() == band_height ? std::memcpy(to, from, sizeof(values))
                                 : std::memcpy(to, from, rows.size() * sizeof(float));
    }
  }

  ContextState& context_;
  const TernaryInput& x_;
  const TernaryData& w_;
  const OutputRows& y_;
  const TritKernels& kernels_;
  const bool listed_;
  const bool skipping_;
  const Blocking blocking_;
  const std::size_t step_words_;
  const std::size_t visit_bytes_;  // two lists open the panel: this band's and the next one's
  const std::size_t stage_stride_;
  Tokens tokens_{};
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
