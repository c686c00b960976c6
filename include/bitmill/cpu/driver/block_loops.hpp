// The loops around the kernels of GGUF's formats. They know no format and no instruction set.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>

#include "bitmill/cpu/driver/outlier_runs.hpp"
#include "bitmill/cpu/driver/plan.hpp"

namespace BITMILL_DETAIL {

/// The `stage` is | staged tokens | weights that are saved for outliers | OutlierRuns |, as far as
/// a product needs them.
inline std::size_t staged_stride(const BlockKernel& kernel) {
  return spread_stride(kernel.token_bytes(kernel.kc));
}

/// A kernel that widens X always gets room for that, since fewer tokens may need it where more do
/// not.
inline std::size_t staged_bytes(const BlockKernel& kernel, const Blocking& cut) {
  return cut.staged || kernel.widen ? cut.mc * staged_stride(kernel) : 0;
}

/// From the start of the saved weights.
inline std::size_t outlier_runs_at(const BlockKernel& kernel) {
  const std::size_t panels = (std::max)(kernel.fused.nr / kernel.from_panel.nr, std::size_t{1});
  return round_up(panels * kernel.panel_bytes, cache_line);
}

inline Parts cut_blocks(const Plan& plan, TokenCount tokens, std::size_t n) {
  const BlockKernel& kernel = *plan.block_kernel;
  const StoredWeights& w = plan.w.stored;
  Blocking blocking = choose_blocking(*plan.tuning, kernel, plan.isa, plan.streams(tokens.m),
                                      plan.keeps_outliers(), tokens, w.cols, w.rows);
  share_out(blocking, tokens, n, plan.threads);
  const std::size_t last_bundle = w.rest.count != 0 ? w.rows.length : 0;
  Parts parts{blocking, tokens.m, n, round_up(kernel.panel_bytes, cache_line) + last_bundle,
              staged_bytes(kernel, blocking)};
  if (plan.keeps_outliers())
    parts.stage_bytes += outlier_runs_at(kernel) + OutlierRuns::bytes(blocking.mc);
  // Streaming has sums for one micro-panel, of either kind of tiles and with any padding.
  if (blocking.streaming || tokens.or_fewer) {
    const std::size_t nr = (std::max)(kernel.fused.nr, kernel.from_panel.nr);
    const std::size_t streamed = (std::min)(tokens.m, plan.streaming_limit());
    parts.sum_count = (std::max)(parts.sum_count, (streamed + kernel.fused.mr) * nr);
  }
  return parts;
}

/// One thread's work on a region. Within it, a bundle of packed weights counts as one row.
class BlockLoops {
 public:
  BlockLoops(const Plan& plan, const Parts& parts, const Tokens& x, Region region,
             const Output& out, std::byte* scratch)
      : kernel_(*plan.block_kernel),
        x_(kernel_.x.reads_floats() ? x.floats : x.prepared),
        w_(plan.w.stored),
        region_(region),
        out_(out),
        cut_(parts.blocking),
        tiles_(cut_.fused ? kernel_.fused : kernel_.from_panel),
        scratch_(parts.scratch(scratch)),
        bundle_(rows_together(kernel_.storage)),
        nr_(cut_.nr / bundle_),
        schedules_(kernel_.schedules_prefetches && !cut_.fused),
        visit_bytes_(schedules_ ? w_.rows.length * PrefetchSchedule::cols / w_.cols : 0),
        schedule_(schedules_ ? make_schedule() : PrefetchSchedule{}),
        stage_stride_(staged_stride(kernel_)),
        saved_(scratch_.stage + staged_bytes(kernel_, cut_)),
        keeps_outliers_(plan.keeps_outliers()) {}

  void run() {
    const Range all{region_.rows.begin / bundle_, ceil_div(region_.rows.end, bundle_)};
    const std::size_t split = (std::min)(all.end, w_.rows.count);
    if (split != all.end) bundle_rest(w_, last_bundle());
    for (std::size_t t = region_.tokens.begin; t < region_.tokens.end; t += cut_.mc) {
      const Range tokens = region_.tokens.piece(t, cut_.mc);
      if (keeps_outliers_) {
        outliers_.emplace(x_, tokens, kernel_.x.outliers_at(w_.cols),
                          saved_ + outlier_runs_at(kernel_));
        if (!outliers_->any()) outliers_.reset();
      }
      for (const Range rows : {Range{all.begin, split}, Range{split, all.end}})
        cut_.streaming ? stream(tokens, rows) : multiply_blocks(tokens, rows);
    }
  }

 private:
  /// The rows of a micro-panel.
  struct PanelRows {
    std::size_t first;
    std::size_t distance;
    std::size_t count;
  };

  /// The rows after the last whole bundle are made one for the time of the product.
  std::byte* last_bundle() const {
    return scratch_.panel + round_up(kernel_.panel_bytes, cache_line);
  }

  /// Each lane takes a stretch of consecutive rows, and so reads one long stream from memory.
  /// Neighbouring rows side by side would be streams too short for the hardware's prefetcher.
  void stream(Range tokens, Range rows) {
    while (rows.size() != 0) {
      // Odd, so that the lanes fall in different cache sets where the row length allows it.
      const std::size_t stretch =
          cut_.in_order || rows.size() / nr_ <= 1 ? 1 : (rows.size() / nr_ - 1) | 1;
      const Range taken = rows.piece(rows.begin, stretch * nr_);
      for (std::size_t row = taken.begin; row < taken.begin + stretch; ++row) {
        const PanelRows some{row, stretch, (std::min)(nr_, taken.size())};
        std::fill_n(scratch_.sums, tiles_.nr * (tokens.size() + cut_.padding), 0.0F);
        for_each_pass(tokens, [&](Range cols, const RunOutliers* outliers) {
          multiply(tokens, micro_panel(some, cols), outliers, scratch_.sums);
        });
        for (std::size_t t = 0; t < tokens.size(); ++t)
          write_out(tokens.begin + t, some, scratch_.sums + t * tiles_.nr);
      }
      rows.begin = taken.end;
    }
  }

  /// MC x KC of X stays in L2 while the panels of NC rows pass through L1. The sums are
  /// [micro-panel][token][row in it].
  void multiply_blocks(Range tokens, Range all_rows) {
    const std::size_t nc = cut_.nc / bundle_;
    for (std::size_t first = all_rows.begin; first < all_rows.end; first += nc) {
      const Range rows = all_rows.piece(first, nc);
      const auto rows_at = [&](std::size_t row) {
        return PanelRows{row, 1, rows.piece(row, nr_).size()};
      };
      const auto sums_at = [&](std::size_t row) {
        return scratch_.sums + (row - first) * bundle_ * tokens.size();
      };

      std::fill_n(scratch_.sums, round_up(rows.size(), nr_) * bundle_ * tokens.size(), 0.0F);
      for_each_pass(tokens, [&](Range cols, const RunOutliers* outliers) {
        for (std::size_t row = first; row < rows.end; row += nr_) {
          MicroPanel source = micro_panel(rows_at(row), cols);
          // After the last rows come the first ones' next columns.
          if (schedules_ && row + nr_ >= rows.end && cols.end != w_.cols)
            source.lookahead =
                start_of(micro_panel(rows_at(first), {cols.end, cols.end})) - start_of(source);
          multiply(tokens, source, outliers, sums_at(row));
        }
      });
      const Range wanted = region_.rows.within({first * bundle_, rows.end * bundle_});
      for (std::size_t t = 0; t < tokens.size(); ++t) {
        if (t + 2 < tokens.size()) out_.prefetch_row(tokens.begin + t + 2, wanted);
        out_.write_pieces(tokens.begin + t, wanted, scratch_.sums + t * tiles_.nr,
                          wanted.begin - first * bundle_, tiles_.nr, tiles_.nr * tokens.size());
      }
    }
  }

  /// Calls `visit(cols, outliers)`, with null where those columns have none.
  template <class Visit>
  void for_each_pass(Range tokens, Visit visit) {
    const std::size_t kc = outliers_ ? outlier_run : cut_.kc;
    for (std::size_t col = 0; col < w_.cols; col += kc) {
      const Range cols = Range{0, w_.cols}.piece(col, kc);
      const RunOutliers* const run = outliers_ ? &outliers_->of_run(cols) : nullptr;
      if (cut_.staged) stage(tokens, cols);
      visit(cols, run && !run->terms.empty() ? run : nullptr);
    }
  }

  MicroPanel micro_panel(PanelRows rows, Range cols) const {
    return {rows.first < w_.rows.count ? w_.rows[rows.first] : last_bundle(),
            rows.distance * w_.rows.stride,
            rows.count,
            cols.begin,
            cols.size(),
            cut_.lookahead,
            cut_.early,
            cut_.in_order};
  }

  /// Near enough for prefetching: a block's bytes count as spread evenly over its columns.
  std::uintptr_t start_of(const MicroPanel& source) const {
    return reinterpret_cast<std::uintptr_t>(source.first_row) +
           source.first_col / PrefetchSchedule::cols * visit_bytes_;
  }

  /// What fetches the bytes of one micro-panel, at any alignment, while the tiles pass over
  /// another.
  PrefetchSchedule make_schedule() const {
    const std::size_t visits = ceil_div((std::min)(cut_.kc, w_.cols), PrefetchSchedule::cols);
    const std::size_t batches =
        ceil_div(visits * visit_bytes_ + cache_line - 1, PrefetchSchedule::batch);
    return {static_cast<std::ptrdiff_t>(batches * nr_),
            static_cast<std::ptrdiff_t>(visits * tiles_.tiles_for(cut_.mc))};
  }

  /// Floats are copied because their rows are often a power of two apart, and would evict each
  /// other from the cache.
  void stage(Range tokens, Range cols) const {
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      const std::byte* const from = x_[tokens.begin + t] + kernel_.x.bytes(cols.begin);
      std::byte* const to = scratch_.stage + t * stage_stride_;
      if (kernel_.widen) {
        kernel_.widen(from, cols.size(), to);
      } else {
        std::memcpy(to, from, kernel_.x.bytes(cols.size()));
      }
    }
  }

  void multiply(Range tokens, MicroPanel source, const RunOutliers* outliers, float* sums) const {
    PrefetchSchedule schedule = schedule_;
    schedule.address = start_of(source) + source.lookahead;
    source.schedule = &schedule;

    // Outliers need the weights in their common form, which a kernel may not keep.
    const bool saves = outliers && (cut_.fused || kernel_.arrange);
    source.saved = saves ? saved_ : scratch_.panel;
    if (saves) source.wanted = outliers->wanted;
    if (!cut_.fused) {
      kernel_.decode(source, scratch_.panel);
      if (saves) std::memcpy(source.saved, scratch_.panel, kernel_.panel_bytes);
      if (kernel_.arrange) kernel_.arrange(source, scratch_.panel);
    }

    const std::size_t skipped = kernel_.x.bytes(source.first_col);
    const auto token_at = [&](std::size_t t) -> const std::byte* {
      return cut_.staged ? scratch_.stage + t * stage_stride_ : x_[tokens.begin + t] + skipped;
    };
    tiles_.for_each_tile(source, scratch_.panel, tokens.size(), token_at, sums);
    if (!outliers) return;
    const auto add = cut_.fused ? kernel_.add_fused_outliers : kernel_.add_panel_outliers;
    add(*outliers, source.saved, source.rows * bundle_, sums);
  }

  /// A bundle may reach past either end of the region.
  void write_out(std::size_t token, PanelRows rows, const float* sums) const {
    if (bundle_ == 1) return out_.write(token, rows.first, rows.distance, rows.count, sums);
    for (std::size_t i = 0; i < rows.count; ++i, sums += bundle_) {
      const std::size_t first = (rows.first + i * rows.distance) * bundle_;
      const Range wanted = region_.rows.within({first, first + bundle_});
      out_.write(token, wanted.begin, 1, wanted.size(), sums + (wanted.begin - first));
    }
  }

  const BlockKernel& kernel_;
  const Picked<const std::byte> x_;
  const StoredWeights& w_;
  const Region region_;
  const Output& out_;
  const Blocking& cut_;
  const Tiles<Multiply>& tiles_;
  const Scratch scratch_;
  const std::size_t bundle_;
  const std::size_t nr_;
  const bool schedules_;
  const std::size_t visit_bytes_;  // of a row, between two visits to the schedule
  const PrefetchSchedule schedule_;
  const std::size_t stage_stride_;
  std::byte* const saved_;
  const bool keeps_outliers_;
  std::optional<OutlierRuns> outliers_;  // of the present tokens, if they have any
};

inline void run_blocks(const Plan& plan, const Parts& parts, const Tokens& x, Region region,
                       const Output& out, std::byte* scratch) {
  BlockLoops(plan, parts, x, region, out, scratch).run();
}

inline constexpr Loops block_loops{cut_blocks, run_blocks};

}  // namespace BITMILL_DETAIL
