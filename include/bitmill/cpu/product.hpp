// The loops around the kernels: cache blocks and the epilogue. They know no format and no
// instruction set.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <xsimd/xsimd.hpp>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/blocking.hpp"
#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/kernel_set.hpp"
#include "bitmill/cpu/schedule.hpp"

namespace bitmill::detail {

/// The part of Y that a product writes.
struct Window {
  std::size_t first_row = 0;
  std::size_t first_col = 0;
  std::size_t col_step = 1;
};

/// Y = scale * X * transpose(W), already checked.
struct Operands {
  InputRows x;
  InputRows w;
  OutputRows y;
  std::size_t cols;
  float scale;
  Window y_window{};
  /// Of packed weights, `w` holds the whole bundles. This is one more, with only so many rows.
  const std::byte* last_bundle = nullptr;
  std::size_t last_rows = 0;
};

inline namespace BITMILL_FLAGS_NAMESPACE {

class Product {
 public:
  /// For M, N and K above zero.
  Product(const Operands& operands, const KernelSet& kernels)
      : in_(operands),
        kernels_(kernels),
        blocking_(choose_blocking(kernels, in_.x.count, in_.cols, in_.w)),
        method_(blocking_.fused ? kernels.fused : kernels.from_panel),
        bundle_(kernels.bundle),
        width_(method_.band_rows / bundle_),
        trickle_stride_(blocking_.trickles ? in_.w.length * Trickle::cols / in_.cols : 0),
        trickle_bytes_(ceil_div(trickle_stride_, method_.tiles_for(blocking_.tokens))),
        tokens_(in_.x),
        stage_stride_(blocking_.staged ? spread_stride(kernels.token_bytes(kernels.panel_cols))
                                       : 0) {}

  /// Allocates all that `run` needs, which then cannot fail.
  Status reserve(ContextState& context) const {
    return schedule_on(context).reserve(rounded_stride()).status();
  }

  /// Fails only for lack of memory, and then before Y is touched.
  Status run(ContextState& context) {
    const Schedule schedule = schedule_on(context);
    const std::size_t stride = rounded_stride();
    const auto rounded = schedule.reserve(stride);
    if (!rounded.ok()) return rounded.status();

    if (kernels_.quantize) {
      schedule.for_each_token(in_.cols, [&](std::size_t t) {
        kernels_.quantize(in_.x[t], in_.cols, *rounded + t * stride);
      });
      tokens_ = {*rounded, in_.x.count, kernels_.token_bytes(in_.cols), stride};
    }
    schedule.for_each_part([&](Range tokens, Range rows, const Workspace& space) {
      const Range bundles{rows.begin / bundle_, ceil_div(rows.end, bundle_)};
      const std::size_t split = (std::min)(bundles.end, in_.w.count);
      for (const Range part : {Range{bundles.begin, split}, Range{split, bundles.end}})
        blocking_.streaming ? stream(part, space) : multiply_blocks(tokens, part, space);
    });
    return {};
  }

 private:
  /// The rows of W in a band: `count` of them, `step` apart. From here on a bundle counts as a row.
  struct BandRows {
    std::size_t first;
    std::size_t step;
    std::size_t count;
  };

  Schedule schedule_on(ContextState& context) const {
    return {context,
            blocking_,
            in_.x.count,
            in_.w.count * bundle_ + in_.last_rows,
            kernels_.panel_bytes,
            blocking_.tokens * stage_stride_};
  }

  /// Bytes from one rounded token to the next, or 0 where tokens are not rounded.
  std::size_t rounded_stride() const {
    return kernels_.quantize ? spread_stride(kernels_.token_bytes(in_.cols)) : 0;
  }

  /// Each lane takes a stretch of consecutive rows, and so reads one long stream from memory.
  /// Neighbouring rows side by side would be streams too short for the hardware's prefetcher.
  void stream(Range rows, const Workspace& space) const {
    const Range tokens{0, in_.x.count};
    while (rows.size() != 0) {
      // Odd, so that the lanes fall in different cache sets where the row length allows it.
      const std::size_t stretch = (rows.size() / width_ <= 1) ? 1 : (rows.size() / width_ - 1) | 1;
      const Range taken = rows.piece(rows.begin, stretch * width_);
      for (std::size_t row = taken.begin; row < taken.begin + stretch; ++row) {
        const BandRows band{row, stretch, (std::min)(width_, taken.size())};
        std::fill_n(space.sums, method_.band_rows * tokens.end, 0.0F);
        for_each_step(
            [&](Range cols) { multiply_band(tokens, band_of(band, cols), space, space.sums); });
        for (std::size_t t = 0; t < tokens.end; ++t)
          write_out(t, band, space.sums + t * method_.band_rows);
      }
      rows.begin = taken.end;
    }
  }

  /// Some columns of the tokens stay in L2 while the panels of a block of rows pass through L1.
  /// The sums are [band][token][row in the band].
  void multiply_blocks(Range tokens, Range all_rows, const Workspace& space) const {
    const std::size_t height = blocking_.rows / bundle_;
    for (std::size_t first = all_rows.begin; first < all_rows.end; first += height) {
      const Range rows = all_rows.piece(first, height);
      const auto band_at = [&](std::size_t row) {
        return BandRows{row, 1, rows.piece(row, width_).size()};
      };
      const auto sums_at = [&](std::size_t row) {
        return space.sums + (row - first) * bundle_ * tokens.size();
      };

      std::fill_n(space.sums, round_up(rows.size(), width_) * bundle_ * tokens.size(), 0.0F);
      for_each_step([&](Range cols) {
        if (blocking_.staged) stage(tokens, cols, space);
        for (std::size_t row = first; row < rows.end; row += width_) {
          multiply_band(tokens, band_of(band_at(row), cols), space, sums_at(row));
        }
      });
      for (std::size_t t = 0; t < tokens.size(); ++t) {
        for (std::size_t row = first; row < rows.end; row += width_) {
          write_out(tokens.begin + t, band_at(row), sums_at(row) + t * method_.band_rows);
        }
      }
    }
  }

  template <class Visit>
  void for_each_step(Visit visit) const {
    const Range all{0, in_.cols};
    for (std::size_t col = 0; col < all.end; col += blocking_.cols)
      visit(all.piece(col, blocking_.cols));
  }

  Band band_of(BandRows rows, Range cols) const {
    return {rows.first < in_.w.count ? in_.w[rows.first] : in_.last_bundle,
            rows.step * in_.w.stride,
            rows.count,
            cols.begin,
            cols.size(),
            blocking_.lookahead,
            nullptr};
  }

  /// Rows of floats are often a power of two apart, and would evict each other from the cache.
  void stage(Range tokens, Range cols, const Workspace& space) const {
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::memcpy(space.stage + t * stage_stride_,
                  tokens_[tokens.begin + t] + kernels_.token_bytes(cols.begin),
                  kernels_.token_bytes(cols.size()));
    }
  }

  void multiply_band(Range tokens, Band band, const Workspace& space, float* sums) const {
    Trickle trickle;
    if (blocking_.trickles) {
      trickle = {trickle_bytes_, reinterpret_cast<std::uintptr_t>(band.first_row) +
                                     band.first_col / Trickle::cols * trickle_stride_ +
                                     band.lookahead};
    }
    band.trickle = &trickle;
    if (!blocking_.fused) kernels_.unpack(band, space.panel);

    const InputRows from =
        blocking_.staged ? InputRows{space.stage, tokens.size(), 0, stage_stride_} : tokens_;
    const std::size_t first_token = blocking_.staged ? 0 : tokens.begin;
    const std::size_t skipped = blocking_.staged ? 0 : kernels_.token_bytes(band.first_col);
    method_.for_each_tile(
        band, space.panel, tokens.size(),
        [&](std::size_t t) { return from[first_token + t] + skipped; }, sums);
  }

  /// The epilogue: all that happens to a finished sum.
  void write_out(std::size_t token, BandRows rows, const float* sums) const {
    const Window& window = in_.y_window;
    const std::size_t step = window.col_step * sizeof(float);
    std::byte* const y = in_.y[window.first_row + token] + window.first_col * sizeof(float);
    if (bundle_ == 1)
      return write_scaled(sums, rows.count, y + rows.first * step, rows.step * step);

    const std::size_t count = rows.first < in_.w.count ? bundle_ : in_.last_rows;
    for (std::size_t i = 0; i < rows.count; ++i)
      write_scaled(sums + i * bundle_, count, y + (rows.first + i * rows.step) * bundle_ * step,
                   step);
  }

  void write_scaled(const float* sums, std::size_t count, std::byte* y, std::size_t step) const {
    using Batch = xsimd::batch<float>;
    const float scale = in_.scale;
    std::size_t i = 0;
    for (; step == sizeof(float) && i + Batch::size <= count; i += Batch::size)
      write(y + i * step, (Batch::load_unaligned(sums + i) * scale).data);
    for (; i < count; ++i) write(y + i * step, sums[i] * scale);
  }

  const Operands& in_;
  const KernelSet& kernels_;
  const Blocking blocking_;
  const Method<Multiply>& method_;
  const std::size_t bundle_;
  const std::size_t width_;           // of a band
  const std::size_t trickle_stride_;  // the bytes of Trickle::cols columns
  const std::size_t trickle_bytes_;   // each tile's share of them
  InputRows tokens_;                  // X in the form that the kernels read
  const std::size_t stage_stride_;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
