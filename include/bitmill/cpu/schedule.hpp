// Sharing a product out: which thread takes which tokens and rows, and in what memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/blocking.hpp"
#include "bitmill/cpu/context.hpp"

namespace bitmill::detail {

/// One thread's scratch memory.
struct Workspace {
  std::byte* panel;
  std::byte* stage;
  float* sums;
};

class Schedule {
 public:
  /// For M and N above zero. Each thread gets a panel and a stage of the given sizes.
  Schedule(ContextState& context, const Blocking& blocking, std::size_t m, std::size_t n,
           std::size_t panel_bytes, std::size_t stage_bytes)
      : context_(context),
        blocking_(blocking),
        tokens_{0, m},
        rows_{0, n},
        stage_at_(round_up(panel_bytes, cache_line)),
        sums_at_(stage_at_ + round_up(stage_bytes, cache_line)),
        thread_bytes_(sums_at_ +
                      round_up(blocking.tokens * blocking.rows * sizeof(float), cache_line)) {}

  /// Makes room for the workspaces, and returns room for M tokens of `token_bytes` each.
  Result<std::byte*> reserve(std::size_t token_bytes) const {
    const std::size_t workspaces = context_.pool.threads() * thread_bytes_;
    const auto tokens = checked_mul(tokens_.end, token_bytes);
    const auto total = tokens ? checked_add(*tokens, workspaces) : tokens;
    if (Status status = context_.scratch.reserve(total.value_or(SIZE_MAX)); !status.ok())
      return status;
    return context_.scratch.data() + workspaces;
  }

  /// Calls `prepare(token)` for each token of `cols` columns.
  template <class Prepare>
  void for_each_token(std::size_t cols, const Prepare& prepare) const {
    const std::size_t per_item = ceil_div(least_item / 8, cols);  // rounding costs many products
    context_.pool.for_ranges(
        ceil_div(tokens_.end, per_item), [&](std::size_t begin, std::size_t end, std::size_t) {
          const Range taken = tokens_.piece(begin * per_item, (end - begin) * per_item);
          for (std::size_t token = taken.begin; token < taken.end; ++token) prepare(token);
        });
  }

  /// Calls `work(tokens, rows, workspace)` on parts that cover Y. They run down W for the first
  /// block of tokens, then for the next.
  template <class Work>
  void for_each_part(const Work& work) const {
    const std::size_t per_item = blocking_.rows_per_item;
    const std::size_t items_down = ceil_div(rows_.end, per_item);
    const std::size_t items = items_down * ceil_div(tokens_.end, blocking_.tokens);
    context_.pool.for_ranges(items, [&](std::size_t item, std::size_t end, std::size_t thread) {
      std::byte* const own = context_.scratch.data() + thread * thread_bytes_;
      const Workspace space{own, own + stage_at_, reinterpret_cast<float*>(own + sums_at_)};
      while (item < end) {
        const std::size_t taken = (std::min)(end - item, items_down - item % items_down);
        work(tokens_.piece(item / items_down * blocking_.tokens, blocking_.tokens),
             rows_.piece(item % items_down * per_item, taken * per_item), space);
        item += taken;
      }
    });
  }

 private:
  ContextState& context_;
  const Blocking& blocking_;
  const Range tokens_;
  const Range rows_;
  const std::size_t stage_at_;
  const std::size_t sums_at_;
  const std::size_t thread_bytes_;
};

}  // namespace bitmill::detail
