// The loops around the kernels: threads, cache blocks and the epilogue. They know no format and no
// instruction set.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/blocking.hpp"
#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/kernel_set.hpp"

namespace bitmill::detail {

/// Y = scale * X * transpose(W), already checked.
struct Operands {
  InputRows x;
  InputRows w;
  OutputRows y;
  std::size_t cols;
  float scale;
};

struct Range {
  std::size_t begin;
  std::size_t end;

  std::size_t size() const { return end - begin; }
  Range piece(std::size_t from, std::size_t length) const {
    return {from, (std::min)(from + length, end)};
  }
};

inline namespace BITMILL_FLAGS_NAMESPACE {

class Product {
 public:
  /// For M, N and K above zero.
  Product(const Operands& operands, const KernelSet& kernels)
      : in_(operands),
        kernels_(kernels),
        blocking_(choose_blocking(kernels, in_.x.count, in_.cols)),
        tokens_(in_.x),
        stage_stride_(blocking_.staged ? spread_stride(kernels.token_bytes(kernels.panel_cols))
                                       : 0) {}

  /// Fails only for lack of memory, and then before Y is touched.
  Status run(ContextState& context) {
    const std::size_t token_stride =
        kernels_.quantize ? spread_stride(kernels_.token_bytes(in_.cols)) : 0;
    const std::size_t private_bytes = context.pool.threads() * thread_bytes();
    const auto token_bytes = checked_mul(in_.x.count, token_stride);
    const auto total = token_bytes ? checked_add(*token_bytes, private_bytes) : token_bytes;
    if (Status status = context.scratch.reserve(total.value_or(SIZE_MAX)); !status.ok())
      return status;

    std::byte* const scratch = context.scratch.data();
    if (kernels_.quantize) quantize(context.pool, scratch + private_bytes, token_stride);
    multiply(context.pool, scratch);
    return {};
  }

 private:
  /// One thread's scratch memory.
  struct Workspace {
    std::byte* panel;
    std::byte* stage;
    float* sums;  // [band][token][row in the band]
  };

  std::size_t panel_bytes() const { return round_up(kernels_.panel_bytes, cache_line); }
  std::size_t stage_bytes() const { return blocking_.tokens * stage_stride_; }
  std::size_t sum_bytes() const {
    return round_up(blocking_.tokens * blocking_.rows * sizeof(float), cache_line);
  }
  std::size_t thread_bytes() const { return panel_bytes() + stage_bytes() + sum_bytes(); }

  void quantize(ThreadPool& pool, std::byte* out, std::size_t stride) {
    const std::size_t per_item =
        ceil_div(least_item / 8, in_.cols);  // rounding costs many products
    pool.for_ranges(
        ceil_div(in_.x.count, per_item), [&](std::size_t begin, std::size_t end, std::size_t) {
          for (std::size_t t = begin * per_item; t < (std::min)(end * per_item, in_.x.count); ++t) {
            kernels_.quantize(in_.x[t], in_.cols, out + t * stride);
          }
        });
    tokens_ = {out, in_.x.count, kernels_.token_bytes(in_.cols), stride};
  }

  /// Items run down W for the first block of tokens, then for the next.
  void multiply(ThreadPool& pool, std::byte* scratch) const {
    const Range all_tokens{0, in_.x.count};
    const Range all_rows{0, in_.w.count};
    const std::size_t items_down = ceil_div(all_rows.end, blocking_.rows_per_item);
    const std::size_t items = items_down * ceil_div(all_tokens.end, blocking_.tokens);

    pool.for_ranges(items, [&](std::size_t item, std::size_t end, std::size_t thread) {
      std::byte* const own = scratch + thread * thread_bytes();
      const Workspace space{own, own + panel_bytes(),
                            reinterpret_cast<float*>(own + panel_bytes() + stage_bytes())};
      while (item < end) {
        const std::size_t taken = (std::min)(end - item, items_down - item % items_down);
        const Range tokens =
            all_tokens.piece(item / items_down * blocking_.tokens, blocking_.tokens);
        const Range rows = all_rows.piece(item % items_down * blocking_.rows_per_item,
                                          taken * blocking_.rows_per_item);
        for (std::size_t row = rows.begin; row < rows.end; row += blocking_.rows) {
          const Range block = rows.piece(row, blocking_.rows);
          blocking_.fused ? stream(block, space) : multiply_block(tokens, block, space);
        }
        item += taken;
      }
    });
  }

  /// Where the weights after these rows begin. Reading several rows side by side makes streams too
  /// short for the hardware's prefetcher, so the kernels fetch the next rows as one long stream.
  std::uintptr_t after(Range rows) const { return in_.w.start(rows.end - 1) + in_.w.stride; }

  void stream(Range rows, const Workspace& space) const {
    kernels_.stream({in_.w, rows.begin, 0, in_.cols, after(rows)}, tokens_[0], space.sums);
    write_out(0, rows, space.sums);
  }

  void multiply_block(Range tokens, Range rows, const Workspace& space) const {
    const std::size_t band = kernels_.panel_rows;
    const auto sums_of = [&](std::size_t row) {
      return space.sums + (row - rows.begin) * tokens.size();
    };
    std::fill_n(space.sums, round_up(rows.size(), band) * tokens.size(), 0.0F);

    std::uintptr_t ahead = after(rows);
    for (std::size_t col = 0; col < in_.cols; col += kernels_.panel_cols) {
      const std::size_t cols = (std::min)(kernels_.panel_cols, in_.cols - col);
      if (blocking_.staged) stage(tokens, {col, col + cols}, space);
      for (std::size_t row = rows.begin; row < rows.end; row += band) {
        kernels_.unpack({in_.w, row, col, cols, ahead}, space.panel);
        ahead += band * (cols * in_.w.length / in_.cols);
        multiply_panel(tokens, {col, col + cols}, space, sums_of(row));
      }
    }

    for (std::size_t t = 0; t < tokens.size(); ++t) {
      for (std::size_t row = rows.begin; row < rows.end; row += band) {
        write_out(tokens.begin + t, rows.piece(row, band), sums_of(row) + t * band);
      }
    }
  }

  /// Rows of floats are often a power of two apart, and would evict each other from the cache.
  void stage(Range tokens, Range cols, const Workspace& space) const {
    for (std::size_t t = 0; t < tokens.size(); ++t) {
      std::memcpy(space.stage + t * stage_stride_,
                  tokens_[tokens.begin + t] + kernels_.token_bytes(cols.begin),
                  kernels_.token_bytes(cols.size()));
    }
  }

  void multiply_panel(Range tokens, Range cols, const Workspace& space, float* sums) const {
    const std::size_t skipped = kernels_.token_bytes(cols.begin);
    for (std::size_t first = 0; first < tokens.size(); first += kernels_.tile_tokens) {
      const std::size_t count = (std::min)(kernels_.tile_tokens, tokens.size() - first);
      std::array<const std::byte*, max_tile_tokens> tile;
      for (std::size_t t = first; t < first + count; ++t) {
        tile[t - first] = blocking_.staged ? space.stage + t * stage_stride_
                                           : tokens_[tokens.begin + t] + skipped;
      }
      kernels_.multiply[count - 1](space.panel, tile.data(), cols.size(),
                                   sums + first * kernels_.panel_rows);
    }
  }

  /// The epilogue: all that happens to a finished sum.
  void write_out(std::size_t token, Range rows, const float* sums) const {
    std::byte* const y = in_.y[token] + rows.begin * sizeof(float);
    const float scale = in_.scale;
    for (std::size_t i = 0; i < rows.size(); ++i) write(y + i * sizeof(float), sums[i] * scale);
  }

  const Operands& in_;
  const KernelSet& kernels_;
  const Blocking blocking_;
  InputRows tokens_;  // X in the form that the kernels read
  const std::size_t stage_stride_;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
