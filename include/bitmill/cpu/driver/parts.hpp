// A product as items of work that any thread may take, and where a thread puts what it computes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/platform/prefetch.hpp"
#include "bitmill/cpu/tuning/blocking.hpp"

namespace BITMILL_DETAIL {

/// Some tokens by some rows of W.
struct Region {
  Range tokens;
  Range rows;
};

/// One thread's scratch memory.
struct Scratch {
  std::byte* panel;
  std::byte* stage;
  float* sums;
};

/// The items run down W for the first MC tokens, then for the next.
struct Parts {
  Blocking blocking;
  std::size_t m = 0;
  std::size_t n = 0;
  std::size_t panel_bytes = 0;
  std::size_t stage_bytes = 0;
  std::size_t sum_count = (blocking.mc + blocking.padding) * blocking.nc;

  std::size_t items() const { return items_down() * ceil_div(m, blocking.mc); }

  std::size_t thread_bytes() const {
    return sums_at() + round_up(sum_count * sizeof(float), cache_line);
  }

  Scratch scratch(std::byte* own) const {
    return {own, own + stage_at(), reinterpret_cast<float*>(own + sums_at())};
  }

  /// Calls `work(region)` on the fewest regions that make up these items.
  template <class Work>
  void for_each(Range some, const Work& work) const {
    const std::size_t down = items_down(), height = blocking.rows_per_item;
    for (std::size_t item = some.begin; item < some.end;) {
      const std::size_t taken = (std::min)(some.end - item, down - item % down);
      work(Region{Range{0, m}.piece(item / down * blocking.mc, blocking.mc),
                  Range{0, n}.piece(item % down * height, taken * height)});
      item += taken;
    }
  }

 private:
  std::size_t items_down() const { return ceil_div(n, blocking.rows_per_item); }
  std::size_t stage_at() const { return round_up(panel_bytes, cache_line); }
  std::size_t sums_at() const { return stage_at() + round_up(stage_bytes, cache_line); }
};

/// The floats to which the loops write finished sums: Y itself, or a buffer for the epilogue.
struct Output {
  Picked<std::byte> y;
  std::size_t first_token = 0;  ///< Of the first row of `y`.
  std::size_t first_row = 0;    ///< The row of W that its first column stands for.
  float scale = 1;              ///< That of the weights.
  std::size_t period = 1;       ///< How many rows of W each of the loops' rows counts for.
  bool integers = false;        ///< Whether ternary sums stay as they are, for matmul_sums.

  std::byte* at(std::size_t token, std::size_t row) const {
    return y[token - first_token] + (row * period - first_row) * sizeof(float);
  }

  /// One token's sums with `count` rows from `row` on, which lie `distance` rows apart.
  void write(std::size_t token, std::size_t row, std::size_t distance, std::size_t count,
             const float* sums) const {
    write_scaled(at(token, row), distance * period * sizeof(float), count, sums, scale);
  }

  /// One token's sums with consecutive rows. They come in pieces of `piece` that lie `pitch` apart,
  /// and the first `skipped` of them are not wanted.
  void write_pieces(std::size_t token, Range rows, const float* sums, std::size_t skipped,
                    std::size_t piece, std::size_t pitch) const {
    const std::size_t stride = period * sizeof(float);
    const float factor = scale;
    std::byte* to = at(token, rows.begin);
    for (std::size_t left = rows.size(); left != 0; sums += pitch, skipped = 0) {
      const std::size_t count = (std::min)(piece - skipped, left);
      write_scaled(to, stride, count, sums + skipped, factor);
      left -= count;
      if (left != 0) to += count * stride;
    }
  }

  /// Y is seldom in cache, and stores wait for their lines one after another.
  void prefetch_row(std::size_t token, Range rows) const {
    const auto start = reinterpret_cast<std::uintptr_t>(at(token, rows.begin));
    for (std::size_t done = 0; done < rows.size() * sizeof(float); done += cache_line)
      prefetch<1>(start + done);
  }

 private:
  static BITMILL_INLINE void write_scaled(std::byte* to, std::size_t stride, std::size_t count,
                                          const float* sums, float factor) {
    using Four = std::array<float, 4>;  // the most that g++ 12 keeps in a register
    std::size_t i = 0;
    for (; stride == sizeof(float) && i + 4 <= count; i += 4) {
      auto four = read<Four>(sums + i);
      BITMILL_UNROLL
      for (float& sum : four) sum *= factor;
      detail::write(to + i * sizeof(float), four);
    }
    for (; i < count; ++i) detail::write(to + i * stride, sums[i] * factor);
  }
};

}  // namespace BITMILL_DETAIL
