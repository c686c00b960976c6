// Moving checked rows to their places in packed memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstring>

#include "bitmill/cpu/kernels/catalog.hpp"
#include "bitmill/cpu/packing/pack_plan.hpp"
#include "bitmill/cpu/tuning/families.hpp"

namespace BITMILL_DETAIL {

/// Where a row goes: into a lane of the bundle at `start`, or as it is.
struct RowPlace {
  std::byte* start;
  std::size_t lane;
  bool bundled;
};

inline RowPlace place_of(const PackedShape& shape, std::size_t row, std::byte* memory) {
  const std::size_t together = rows_together(shape.storage);
  const bool bundled = together != 1 && row < shape.rows / together * together;
  const std::size_t lane = bundled ? row % together : 0;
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
  MicroPanel source{plan.from[rows.begin],      plan.from.stride, rows.size(), 0, shape.cols,
                    host_tuning().lookahead.row};
  if (rows.size() == bundle_rows) return expand(source, memory + rows.begin * shape.length);

  const BlockCut cut(shape.block);
  std::array<std::byte, bundle_rows * longest_expanded_block> bundle;
  std::array<std::byte, longest_expanded_block> block;
  source.cols = shape.block.weights;
  for (std::size_t at = 0; at < shape.length; at += cut.bytes(), source.first_col += source.cols) {
    expand(source, bundle.data());
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      const RowPlace to = place_of(shape, row, memory);
      unbundle_block(cut, bundle.data(), row - rows.begin,
                     to.bundled ? block.data() : to.start + at);
      if (to.bundled) bundle_block(cut, block.data(), to.lane, to.start + at * bundle_rows);
    }
  }
}

template <FormatSet Formats>
void expand_range(const PackPlan& plan, Range rows, std::byte* memory) {
  visit_format_in<Formats>(plan.shape.format, [&](auto format) {
    if constexpr (Expandable<format.value>) {
      while (rows.size() != 0) {
        const Range some = rows.piece(rows.begin, bundle_rows - rows.begin % bundle_rows);
        expand_some(expander<format.value>(), plan, some, memory);
        rows.begin = some.end;
      }
    }
  });
}

template <FormatSet Formats>
Status pack_range(const PackPlan& plan, Range rows, std::span<std::byte> memory) {
  if (Status status = check_memory(plan.shape, memory); !status.ok()) return status;
  const std::size_t bytes = plan.shape.bytes_with_tables();
  if (bytes == 0) return {};
  if (overlap(plan.from, {memory.data(), 1, bytes, bytes}))
    return invalid_argument("the memory overlaps W");

  // The tables go with the first row, so that only one thread writes them.
  if (rows.begin == 0 && (rows.end != 0 || plan.shape.rows == 0))
    plan.shape.copy_tables(memory.data());
  if (plan.shape.bytes() == 0) return {};

  if (plan.shape.storage == Storage::expanded) {
    expand_range<Formats>(plan, rows, memory.data());
    return {};
  }
  // Rows that share blocks go with the first of them.
  const std::size_t period = plan.shape.period;
  for (std::size_t row = ceil_div(rows.begin, period); row < ceil_div(rows.end, period); ++row)
    pack_row(plan, row, memory.data());
  return {};
}

}  // namespace BITMILL_DETAIL
