// I2_S weights whose rows start within a block, multiplied in place by the ordinary kernels.
//
//   blocks   |       |       |       |       |       |       |
//   rows     |     0     |     1     |     2     |     3     |      a period of 2
//   X        |xxxxxxxxxxx0000|       |xxxxxxxxxxx0000|              phase 0: rows 0, 2, ...
//                    |0000xxxxxxxxxxx|       |0000xxxxxxxxxxx|      phase 1: rows 1, 3, ...
//
// The rows of one phase start at the same place in a block, and lie a fixed stride apart. Widened
// to whole blocks they are an ordinary matrix, and zeros around X cancel the neighbours' weights.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/lone_product.hpp"
#include "bitmill/formats/registry.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

class StraddlingProduct {
 public:
  /// For M, N and K above zero. Each row of `operands.w` holds `period` rows of W.
  StraddlingProduct(const Operands& operands, std::size_t period, const KernelSet& kernels)
      : in_(operands),
        kernels_(kernels),
        period_(period),
        stride_(round_up(layout.weights - 1 + in_.w.cols, layout.weights) * sizeof(float)) {
    const std::size_t most = (std::max)(copy_budget / stride_, std::size_t{1});
    chunk_ = ceil_div(in_.x.count, ceil_div(in_.x.count, most));
  }

  /// Fails only for lack of memory, and then before Y is touched.
  Status run(ContextState& context) const {
    if (Status status = context.copies.reserve(chunk_ * stride_); !status.ok()) return status;
    std::byte* const copy = context.copies.data();

    Status reserved = for_each_part([&](Range tokens, std::size_t phase) {
      const Operands part = part_of(tokens, phase, copy);
      return LoneProduct(part, kernels_).reserve(context).status();
    });
    if (!reserved.ok()) return reserved;

    return for_each_part([&](Range tokens, std::size_t phase) {
      shift(tokens, phase, copy);
      const Operands part = part_of(tokens, phase, copy);
      return LoneProduct(part, kernels_).run(context);
    });
  }

 private:
  static constexpr Layout layout = layout_of<Format::I2_S>;

  /// The most bytes of X that are copied at a time, unless one token is longer.
  static constexpr std::size_t copy_budget = std::size_t{1} << 20;

  /// Calls `visit(tokens, phase)` on parts that cover Y, until one fails.
  template <class Visit>
  Status for_each_part(Visit visit) const {
    const Range all{0, in_.x.count};
    for (std::size_t first = 0; first < all.end; first += chunk_) {
      for (std::size_t phase = 0; phase < period_; ++phase) {
        if (Status status = visit(all.piece(first, chunk_), phase); !status.ok()) return status;
      }
    }
    return {};
  }

  /// How many weights of its first block come before a row.
  std::size_t lead(std::size_t phase) const { return phase * in_.w.cols % layout.weights; }

  Operands part_of(Range tokens, std::size_t phase, const std::byte* copy) const {
    const std::size_t first_block = phase * in_.w.cols / layout.weights;
    const std::size_t blocks = ceil_div(lead(phase) + in_.w.cols, layout.weights);
    const std::size_t cols = blocks * layout.weights;
    const InputRows& rows = in_.w.rows;
    return {.x = {copy, tokens.size(), cols * sizeof(float), stride_},
            .w = {{rows.data + first_block * layout.bytes, rows.count, blocks * layout.bytes,
                   rows.stride},
                  cols,
                  in_.w.scale},
            .y = in_.y,
            .y_window = {.first_row = tokens.begin, .first_col = phase, .col_step = period_}};
  }

  void shift(Range tokens, std::size_t phase, std::byte* copy) const {
    const std::size_t start = lead(phase) * sizeof(float);
    const std::size_t end = start + in_.x.length;
    for (std::size_t token = tokens.begin; token < tokens.end; ++token, copy += stride_) {
      std::memset(copy, 0, start);
      std::memcpy(copy + start, in_.x[token], in_.x.length);
      std::memset(copy + end, 0, stride_ - end);
    }
  }

  const Operands& in_;
  const KernelSet& kernels_;
  const std::size_t period_;
  const std::size_t stride_;  // of the copy, with room for any lead
  std::size_t chunk_;         // tokens in the copy
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
