// The loops around the kernels. They know no format and no instruction set.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/epilogue.hpp"
#include "bitmill/cpu/kernel_set.hpp"
#include "bitmill/cpu/packed_layout.hpp"
#include "bitmill/cpu/parts.hpp"

namespace bitmill::detail {

/// For M and K above zero.
inline Parts parts_of(const StoredWeights& w, const KernelSet& kernels, const Blocking& blocking,
                      std::size_t m) {
  const std::size_t last_bundle = w.rest.count != 0 ? w.rows.length : 0;
  const std::size_t stage_stride = spread_stride(kernels.token_bytes(kernels.panel_cols));
  return {blocking, m, w.rows.count * kernels.bundle + w.rest.count,
          round_up(kernels.panel_bytes, cache_line) + last_bundle,
          blocking.staged ? blocking.tokens * stage_stride : 0};
}

inline Parts parts_of(const StoredWeights& w, const KernelSet& kernels, std::size_t m) {
  return parts_of(w, kernels, choose_blocking(kernels, m, w.cols, w.rows), m);
}

inline namespace BITMILL_FLAGS_NAMESPACE {

/// One thread's work on a product.
class Product {
 public:
  /// `x` is in the form that the kernels read, and `scratch` has the `thread_bytes` of the parts.
  Product(const Picked<const std::byte>& x, const StoredWeights& w, const KernelSet& kernels,
          const Parts& parts, const Epilogue& out, std::byte* scratch)
      : x_(x),
        w_(w),
        kernels_(kernels),
        out_(out),
        blocking_(parts.blocking),
        method_(blocking_.fused ? kernels.fused : kernels.from_panel),
        space_(parts.workspace(scratch)),
        bundle_(kernels.bundle),
        width_(method_.band_rows / bundle_),
        trickle_stride_(blocking_.trickles ? w.rows.length * Trickle::cols / w.cols : 0),
        trickle_(blocking_.trickles ? trickle_for_step() : Trickle{}),
        stage_stride_(parts.stage_bytes / blocking_.tokens) {}

  /// The rows start with a bundle, and end with one or with W.
  void multiply(Range all_tokens, Range rows) const {
    const Range bundles{rows.begin / bundle_, ceil_div(rows.end, bundle_)};
    const std::size_t split = (std::min)(bundles.end, w_.rows.count);
    if (split != bundles.end) bundle_rest(w_, last_bundle());
    for (std::size_t t = all_tokens.begin; t < all_tokens.end; t += blocking_.tokens) {
      const Range tokens = all_tokens.piece(t, blocking_.tokens);
      for (const Range part : {Range{bundles.begin, split}, Range{split, bundles.end}})
        blocking_.streaming ? stream(tokens, part) : multiply_blocks(tokens, part);
    }
  }

 private:
  /// The rows of W in a band: `count` of them, `step` apart. From here on a bundle counts as a row.
  struct BandRows {
    std::size_t first;
    std::size_t step;
    std::size_t count;
  };

  /// The rows after the last whole bundle are made one for the time of the product.
  std::byte* last_bundle() const {
    return space_.panel + round_up(kernels_.panel_bytes, cache_line);
  }

  /// Each lane takes a stretch of consecutive rows, and so reads one long stream from memory.
  /// Neighbouring rows side by side would be streams too short for the hardware's prefetcher.
  void stream(Range tokens, Range rows) const {
    while (rows.size() != 0) {
      // Odd, so that the lanes fall in different cache sets where the row length allows it.
      const std::size_t stretch = (rows.size() / width_ <= 1) ? 1 : (rows.size() / width_ - 1) | 1;
      const Range taken = rows.piece(rows.begin, stretch * width_);
      for (std::size_t row = taken.begin; row < taken.begin + stretch; ++row) {
        const BandRows band{row, stretch, (std::min)(width_, taken.size())};
        std::fill_n(space_.sums, method_.band_rows * (tokens.size() + blocking_.padding), 0.0F);
        for_each_step([&](Range cols) { multiply_band(tokens, band_of(band, cols), space_.sums); });
        for (std::size_t t = 0; t < tokens.size(); ++t)
          write_out(tokens.begin + t, band, space_.sums + t * method_.band_rows);
      }
      rows.begin = taken.end;
    }
  }

  /// Some columns of the tokens stay in L2 while the panels of a block of rows pass through L1.
  /// The sums are [band][token][row in the band].
  void multiply_blocks(Range tokens, Range all_rows) const {
    const std::size_t height = blocking_.rows / bundle_;
    for (std::size_t first = all_rows.begin; first < all_rows.end; first += height) {
      const Range rows = all_rows.piece(first, height);
      const auto band_at = [&](std::size_t row) {
        return BandRows{row, 1, rows.piece(row, width_).size()};
      };
      const auto sums_at = [&](std::size_t row) {
        return space_.sums + (row - first) * bundle_ * tokens.size();
      };

      std::fill_n(space_.sums, round_up(rows.size(), width_) * bundle_ * tokens.size(), 0.0F);
      for_each_step([&](Range cols) {
        if (blocking_.staged) stage(tokens, cols);
        for (std::size_t row = first; row < rows.end; row += width_) {
          Band band = band_of(band_at(row), cols);
          // After the last rows come the first ones' next columns.
          if (blocking_.trickles && row + width_ >= rows.end && cols.end != w_.cols)
            band.lookahead =
                start_of(band_of(band_at(first), {cols.end, cols.end})) - start_of(band);
          multiply_band(tokens, band, sums_at(row));
        }
      });
      for (std::size_t t = 0; t < tokens.size(); ++t) {
        for (std::size_t row = first; row < rows.end; row += width_)
          write_out(tokens.begin + t, band_at(row), sums_at(row) + t * method_.band_rows);
      }
    }
  }

  template <class Visit>
  void for_each_step(Visit visit) const {
    const Range all{0, w_.cols};
    for (std::size_t col = 0; col < all.end; col += blocking_.cols)
      visit(all.piece(col, blocking_.cols));
  }

  Band band_of(BandRows rows, Range cols) const {
    return {rows.first < w_.rows.count ? w_.rows[rows.first] : last_bundle(),
            rows.step * w_.rows.stride,
            rows.count,
            cols.begin,
            cols.size(),
            blocking_.lookahead,
            nullptr};
  }

  /// Near enough for prefetching: a block's bytes count as spread evenly over its columns.
  std::uintptr_t start_of(const Band& band) const {
    return reinterpret_cast<std::uintptr_t>(band.first_row) +
           band.first_col / Trickle::cols * trickle_stride_;
  }

  /// What fetches a band's worth of bytes, at any alignment, while the tiles pass over one.
  Trickle trickle_for_step() const {
    const std::size_t visits = ceil_div((std::min)(blocking_.cols, w_.cols), Trickle::cols);
    const std::size_t batches = ceil_div(visits * trickle_stride_ + cache_line - 1, Trickle::batch);
    return {static_cast<std::ptrdiff_t>(batches * width_),
            static_cast<std::ptrdiff_t>(visits * method_.tiles_for(blocking_.tokens))};
  }

  /// Rows of floats are often a power of two apart, and would evict each other from the cache.
  void stage(Range tokens, Range cols) const {
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::memcpy(space_.stage + t * stage_stride_,
                  x_[tokens.begin + t] + kernels_.token_bytes(cols.begin),
                  kernels_.token_bytes(cols.size()));
    }
  }

  void multiply_band(Range tokens, Band band, float* sums) const {
    Trickle trickle = trickle_;
    trickle.address = start_of(band) + band.lookahead;
    band.trickle = &trickle;
    if (!blocking_.fused) kernels_.unpack(band, space_.panel);

    const std::size_t skipped = kernels_.token_bytes(band.first_col);
    const auto token_at = [&](std::size_t t) -> const std::byte* {
      return blocking_.staged ? space_.stage + t * stage_stride_ : x_[tokens.begin + t] + skipped;
    };
    method_.for_each_tile(band, space_.panel, tokens.size(), token_at, sums);
  }

  void write_out(std::size_t token, BandRows rows, const float* sums) const {
    if (bundle_ == 1) return out_.write({token, rows.first, rows.step, rows.count, sums, w_.scale});
    const std::size_t count = rows.first < w_.rows.count ? bundle_ : w_.rest.count;
    for (std::size_t i = 0; i < rows.count; ++i)
      out_.write(
          {token, (rows.first + i * rows.step) * bundle_, 1, count, sums + i * bundle_, w_.scale});
  }

  const Picked<const std::byte> x_;
  const StoredWeights& w_;
  const KernelSet& kernels_;
  const Epilogue& out_;
  const Blocking& blocking_;
  const Method<Multiply>& method_;
  const Workspace space_;
  const std::size_t bundle_;
  const std::size_t width_;           // of a band
  const std::size_t trickle_stride_;  // the bytes of Trickle::cols columns
  const Trickle trickle_;
  const std::size_t stage_stride_;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
