// A product as items of work that any thread may take, and the memory that it needs for them.
#pragma once

#include <algorithm>
#include <cstddef>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/blocking.hpp"

namespace bitmill::detail {

/// One thread's scratch memory.
struct Workspace {
  std::byte* panel;
  std::byte* stage;
  float* sums;
};

/// The items run down W for the first block of tokens, then for the next.
struct Parts {
  Blocking blocking;
  std::size_t m;
  std::size_t n;
  std::size_t panel_bytes = 0;
  std::size_t stage_bytes = 0;

  std::size_t items() const { return items_down() * ceil_div(m, blocking.tokens); }

  std::size_t thread_bytes() const {
    return sums_at() +
           round_up((blocking.tokens + blocking.padding) * blocking.rows * sizeof(float),
                    cache_line);
  }

  Workspace workspace(std::byte* own) const {
    return {own, own + stage_at(), reinterpret_cast<float*>(own + sums_at())};
  }

  /// Calls `work(tokens, rows)` on the fewest parts of Y that make up these items.
  template <class Work>
  void for_each(Range some, const Work& work) const {
    const std::size_t down = items_down();
    for (std::size_t item = some.begin; item < some.end;) {
      const std::size_t taken = (std::min)(some.end - item, down - item % down);
      work(Range{0, m}.piece(item / down * blocking.tokens, blocking.tokens),
           Range{0, n}.piece(item % down * blocking.rows_per_item, taken * blocking.rows_per_item));
      item += taken;
    }
  }

 private:
  std::size_t items_down() const { return ceil_div(n, blocking.rows_per_item); }
  std::size_t stage_at() const { return round_up(panel_bytes, cache_line); }
  std::size_t sums_at() const { return stage_at() + round_up(stage_bytes, cache_line); }
};

}  // namespace bitmill::detail
