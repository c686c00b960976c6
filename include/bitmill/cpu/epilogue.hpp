// Where finished sums go. Every product, of any weights, writes Y through this.
#pragma once

#include <cstddef>
#include <cstdint>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/xsimd.hpp"

namespace bitmill::detail {

/// The part of Y that a product writes. The firsts may wrap around, to count back.
struct Window {
  std::size_t first_row = 0;
  std::size_t first_col = 0;
  std::size_t col_step = 1;
};

/// One token's sums with `count` rows of W, which lie `step` rows apart.
struct Sums {
  std::size_t token;
  std::size_t first;
  std::size_t step;
  std::size_t count;
  const float* values;
  float scale;  ///< That of the weights, still to be applied.
};

struct Extras;

inline namespace BITMILL_FLAGS_NAMESPACE {

struct Epilogue {
  Picked<std::byte> y;
  Window window{};
  /// For all but plain floats; see engine/extras.hpp. Through a pointer, a file that has no use for
  /// that code does not compile it.
  void (*finish)(const Extras& extras, const Sums& sums, std::byte* row) = nullptr;
  const Extras* extras = nullptr;

  std::byte* row(std::size_t token) const { return y[window.first_row + token]; }

  void write(const Sums& sums) const {
    if (finish) return finish(*extras, sums, row(sums.token));

    using Batch = xsimd::batch<float>;
    std::byte* const to =
        row(sums.token) + (window.first_col + sums.first * window.col_step) * sizeof(float);
    const std::size_t step = sums.step * window.col_step * sizeof(float);
    std::size_t i = 0;
    for (; step == sizeof(float) && i + Batch::size <= sums.count; i += Batch::size)
      detail::write(to + i * step, (Batch::load_unaligned(sums.values + i) * sums.scale).data);
    for (; i < sums.count; ++i) detail::write(to + i * step, sums.values[i] * sums.scale);
  }
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
