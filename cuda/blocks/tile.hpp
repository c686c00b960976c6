#pragma once

#include <cstddef>
#include <cstdint>

#include "blocks/unit.hpp"

namespace bitmill::detail::cu::blocks {

/// Where a row's entry lies in a tile's column of scales. An mma gives a thread rows that are eight
/// apart, and this lets it load all four of their scales at once.
BITMILL_DEVICE unsigned column_offset(unsigned row) { return row % 8 * 16 + row / 8 * 4; }

/// A policy's sink that fills one row of a tile, as TileLayout draws it. Codes lose their zero.
template <Format F>
class TileSink {
 public:
  BITMILL_DEVICE TileSink(std::byte* tile, unsigned row)
      : codes_(tile + row * shape.tile.pitch), column_(tile + column_offset(row)) {}

  BITMILL_DEVICE void open(unsigned block) { block_ = block; }

  BITMILL_DEVICE void scale(float value) { put(shape.tile.scales, block_, value); }
  BITMILL_DEVICE void offset(float value) { put(shape.tile.offsets, block_, value); }
  BITMILL_DEVICE void minimums(std::size_t i, u32 four) { minimums_[i] = four; }

  BITMILL_DEVICE void codes(std::size_t k, const ops::Strip& strip) {
    // Biased by 128, a code still fits its byte, so no carry crosses to the next.
    constexpr u32 bias = static_cast<u32>(128 - shape.zero) * 0x01010101U;
    Vec<u32, 4> bytes;
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 4; ++i)
      bytes[i] = shape.zero == 0 ? strip.word[i] : (strip.word[i] + bias) ^ 0x80808080U;
    ptx::store(codes_ + block_ * shape.block_weights + k, bytes);
  }

  BITMILL_DEVICE void codes(std::size_t k, const ops::Strip& strip, u32 scale) {
    codes(k, strip);
    if (k % shape.span_weights != 0) return;
    put(shape.tile.group_scales, (block_ * shape.block_weights + k) / shape.span_weights,
        group_scale<F>(scale));
  }

  BITMILL_DEVICE void close() {
    if constexpr (shape.offset && shape.grouped)
      ptx::store(codes_ + shape.weights + 16 * block_, minimums_);
  }

 private:
  static constexpr UnitShape shape = unit_shape_of<F>;
  static_assert(shape.zero <= 128 && layout_of<F>.max_code - shape.zero <= 127);

  template <class T>
  BITMILL_DEVICE void put(unsigned array, std::size_t index, T value) {
    ptx::store(column_ + array + index * column_bytes, value);
  }

  std::byte* codes_;
  std::byte* column_;
  unsigned block_ = 0;
  Vec<u32, 4> minimums_{};  ///< Zero where the format has fewer than sixteen.
};

/// Loads a unit of row `first_row + lane`. Past the last panel it loads that again.
template <Format F>
BITMILL_DEVICE void load_lane(Unit<F>& unit, const Panels& w, std::size_t first_row,
                              unsigned index) {
  const auto panel = static_cast<unsigned>((first_row + ptx::lane()) / panel_rows);
  unit.load(w, panel < w.count ? panel : w.count - 1, ptx::lane() % panel_rows, index);
}

}  // namespace bitmill::detail::cu::blocks
