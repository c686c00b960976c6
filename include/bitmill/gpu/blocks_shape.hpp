// The sizes that the CUDA kernels for block formats share with their planner. All follow from a
// format's Layout.
#pragma once

#include <algorithm>
#include <cstddef>

#include "bitmill/formats/registry.hpp"

namespace bitmill::detail {

inline constexpr unsigned panel_rows = 8;  ///< Rows of W whose bytes are interleaved on the device.
inline constexpr unsigned warp_rows = 32;  ///< Rows of W that a warp decodes into shared memory.

/// Rows that lie an odd number of 16-byte pieces apart share no bank of shared memory.
constexpr unsigned odd_pitch(unsigned bytes) { return (bytes + 15) / 16 * 16 | 16; }

/// Byte offsets in a record: one unit of one token, rounded to 8 bits.
///
///     int8 codes[weights] | float scales[blocks] | sums | int32 starts[spans]
///
/// `sums` are what a format's offset multiplies. Without groups they are a float a block. With
/// groups a block has 32 bytes: sixteen high parts, then sixteen low parts of seven bits, so that
/// byte products take them. `starts`, for a format with a zero, are -zero times each span's sum.
struct RecordLayout {
  unsigned scales;
  unsigned sums;
  unsigned starts;
  unsigned bytes;
};

/// Byte offsets in a tile: one unit of `warp_rows` rows of W, decoded.
///
///     rows x (int8 codes[weights] | 16 minimums a block)
///     group_scales[spans][rows] | float scales[blocks][rows] | float offsets[blocks][rows]
struct TileLayout {
  unsigned pitch;  ///< From one row's codes to the next.
  unsigned group_scales;
  unsigned scales;
  unsigned offsets;
  unsigned bytes;
};

/// A unit is what one thread decodes at a time: whole blocks of one row, at least 128 weights. A
/// span is a run of weights that share all their scales: a group, or else a block.
struct UnitShape {
  unsigned weights;
  unsigned bytes;
  unsigned blocks;
  unsigned block_weights;
  unsigned span_weights;
  unsigned interleave;
  int zero;
  bool grouped;
  bool offset;
  RecordLayout record{};
  TileLayout tile{};
};

/// Of a tile's column of scales.
inline constexpr unsigned column_bytes = 4 * warp_rows;

constexpr UnitShape unit_shape(const Layout& layout) {
  const auto block_weights = static_cast<unsigned>(layout.weights);
  const unsigned blocks = (std::max)(128 / block_weights, 1U);
  UnitShape s{
      .weights = blocks * block_weights,
      .bytes = blocks * static_cast<unsigned>(layout.bytes),
      .blocks = blocks,
      .block_weights = block_weights,
      .span_weights = layout.group != 0 ? static_cast<unsigned>(layout.group) : block_weights,
      .interleave = static_cast<unsigned>(layout.interleave),
      .zero = layout.zero,
      .grouped = layout.group != 0,
      .offset = layout.offset};
  const unsigned spans = s.weights / s.span_weights;
  const unsigned minimums = s.offset && s.grouped ? 16 * blocks : 0;

  const unsigned floats = (4 * blocks + 15) / 16 * 16;
  s.record.scales = s.weights;
  s.record.sums = s.record.scales + floats;
  s.record.starts = s.record.sums + (s.offset && !s.grouped ? floats : 2 * minimums);
  s.record.bytes = odd_pitch(s.record.starts + (s.zero != 0 ? 4 * spans : 0));

  s.tile.pitch = odd_pitch(s.weights + minimums);
  s.tile.group_scales = warp_rows * s.tile.pitch;
  s.tile.scales = s.tile.group_scales + (s.grouped ? spans * column_bytes : 0);
  s.tile.offsets = s.tile.scales + blocks * column_bytes;
  s.tile.bytes = s.tile.offsets + (s.offset ? blocks * column_bytes : 0);
  return s;
}

template <Format F>
inline constexpr UnitShape unit_shape_of = unit_shape(layout_of<F>);

/// The format must be registered.
constexpr UnitShape unit_shape(Format format) {
  return visit_format(format, [](auto f) { return unit_shape_of<f.value>; });
}

}  // namespace bitmill::detail
