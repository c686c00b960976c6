// Moving checked rows to their places in packed memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/blocking.hpp"
#include "bitmill/cpu/packed_weights.hpp"
#include "bitmill/cpu/targets.hpp"

namespace bitmill::detail {

/// A checked WeightsView, and what packing makes of it.
struct PackPlan {
  InputRows from;
  PackedShape shape;
};

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Where a row goes: into a lane of the bundle at `start`, or as it is.
struct RowPlace {
  std::byte* start;
  std::size_t lane;
  bool bundled;
};

inline RowPlace place_of(const PackedShape& shape, std::size_t row, std::byte* memory) {
  const bool bundled =
      shape.storage != Storage::plain && row < shape.rows / bundle_rows * bundle_rows;
  const std::size_t lane = bundled ? row % bundle_rows : 0;
  return {memory + (row - lane) * shape.length, lane, bundled};
}

/// Writes the bytes of one row, and no others.
inline void pack_row(const PackPlan& plan, std::size_t row, std::byte* memory) {
  const RowPlace to = place_of(plan.shape, row, memory);
  if (to.bundled) {
    bundle_row(BlockCut(plan.shape.block), plan.from[row], plan.shape.length, to.lane, to.start);
  } else {
    std::memcpy(to.start, plan.from[row], plan.shape.length);
  }
}

/// Writes the bytes of these rows, which lie within one bundle's, and no others.
inline void expand_some(Expand* expand, const PackPlan& plan, Range rows, std::byte* memory) {
  const PackedShape& shape = plan.shape;
  Band band{plan.from[rows.begin], plan.from.stride, rows.size(), 0, shape.cols,
            least_lookahead,       nullptr};
  if (rows.size() == bundle_rows) return expand(band, memory + rows.begin * shape.length);

  const BlockCut cut(shape.block);
  std::array<std::byte, bundle_rows * longest_expanded_block> bundle;
  std::array<std::byte, longest_expanded_block> block;
  band.cols = shape.block.weights;
  for (std::size_t at = 0; at < shape.length; at += cut.bytes(), band.first_col += band.cols) {
    expand(band, bundle.data());
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      const RowPlace to = place_of(shape, row, memory);
      unbundle_block(cut, bundle.data(), row - rows.begin,
                     to.bundled ? block.data() : to.start + at);
      if (to.bundled) bundle_block(cut, block.data(), to.lane, to.start + at * bundle_rows);
    }
  }
}

template <class Deferred>
void expand_range(const PackPlan& plan, Range rows, std::byte* memory) {
  visit_format(plan.shape.format, [&](auto format) {
    if constexpr (Expandable<format.value>) {
      while (rows.size() != 0) {
        const Range some = rows.piece(rows.begin, bundle_rows - rows.begin % bundle_rows);
        expand_some(expander<format.value>(), plan, some, memory);
        rows.begin = some.end;
      }
    }
  });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
