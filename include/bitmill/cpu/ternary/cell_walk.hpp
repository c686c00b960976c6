// The dense, popcount and plane-skipping kernels: band by band, over a list of cells.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/prefetch.hpp"
#include "bitmill/cpu/ternary/blocking.hpp"
#include "bitmill/cpu/ternary/step.hpp"
#include "bitmill/ternary/builder.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

class CellWalk {
 public:
  CellWalk(const TernaryData& w, const TritKernels& kernels, std::size_t m, bool skipping)
      : w_(w),
        kernels_(kernels),
        skipping_(skipping),
        blocking_(choose_cell_blocking(kernels, m, w.trits.cols(),
                                       skipping ? 1 - w.activity.empty_share() : 1)),
        step_words_(blocking_.cols / word_trits),
        visit_bytes_(round_up(2 * step_words_ * sizeof(Visit), cache_line)) {}

  const Blocking& blocking() const { return blocking_; }
  std::size_t words() const { return w_.trits.padded_words(); }
  std::size_t panel_bytes() const {
    return visit_bytes_ + (blocking_.fused ? 0 : step_words_ * kernels_.panel_cell_bytes);
  }

  void multiply(const TernaryStep& step) const {
    const bool whole_rows = blocking_.fused && step.words.size() == words();
    if (whole_rows && skipping_ && w_.compact.built()) return multiply_compact(step);
    auto* visits = reinterpret_cast<Visit*>(step.panel);
    Visit* next = skipping_ ? visits + step_words_ : visits;
    std::size_t count = list_visits(step.bands.begin, step.words, visits);

    // A band that is read whole leads straight into the next; else that one's cells are fetched.
    const bool unbroken = whole_rows && !skipping_;
    const std::size_t lookahead = unbroken ? stripe_lookahead : w_.trits.band_bytes();

    for (std::size_t band = step.bands.begin; band < step.bands.end; ++band) {
      const std::byte* const start = w_.trits.band_start(band);
      const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(start) + lookahead;
      std::size_t next_count = count;
      if (skipping_) {
        next_count = band + 1 < w_.trits.bands() ? list_visits(band + 1, step.words, next) : 0;
        for (std::size_t i = next_count; i < count; ++i)
          next[i] = next_count != 0 ? next[0] : visits[0];
        for (std::size_t i = count; i < next_count; ++i)
          prefetch<sizeof(Cell)>(ahead + next[i].cell);
      }
      if (count != 0) multiply_band(step, band, {start, visits, count, ahead, next});
      std::swap(visits, next);
      count = next_count;
    }
  }

 private:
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

  void multiply_compact(const TernaryStep& step) const {
    auto* const visits = reinterpret_cast<Visit*>(step.panel);
    const std::size_t bytes = word_bytes(kernels_.form);
    for (std::size_t band = step.bands.begin; band < step.bands.end; ++band) {
      const auto active = w_.compact.words(band);
      for (std::size_t i = 0; i < active.size(); ++i)
        visits[i] = {i * sizeof(Cell), active[i] * bytes};
      const std::byte* const start = w_.compact.band_start(band);
      const std::uintptr_t ahead =
          reinterpret_cast<std::uintptr_t>(start) + stripes * stripe_lookahead;
      multiply_band(step, band, {start, visits, active.size(), ahead, visits});
    }
  }

  void multiply_band(const TernaryStep& step, std::size_t band, const TritBand& cells) const {
    std::byte* const panel = step.panel + visit_bytes_;
    if (!blocking_.fused) kernels_.unpack(cells, panel);
    (blocking_.fused ? kernels_.fused : kernels_.from_panel)
        .for_each_tile(
            cells, panel, step.tokens.size(), [&](std::size_t t) { return step.tokens[t]; },
            step.sums_of(band));
  }

  const TernaryData& w_;
  const TritKernels& kernels_;
  const bool skipping_;
  const Blocking blocking_;
  const std::size_t step_words_;
  const std::size_t visit_bytes_;  // two lists open the panel: this band's and the next one's
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
