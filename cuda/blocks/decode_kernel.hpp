// Rows of W as plain values. A warp decodes a unit of 32 rows into a tile, then writes it out row
// by row, so that both its loads and its stores are coalesced.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/formats/float_codes.hpp"
#include "bitmill/gpu/blocks_plan.hpp"
#include "blocks/tile.hpp"
#include "family.hpp"

namespace bitmill::detail::cu::blocks {

__device__ constexpr std::array<float, 16> device_nf4_levels = nf4_levels;

struct DecodeArgs {
  Panels w;
  float scale;
  Picks picks;
  Output out;
};

BITMILL_DEVICE std::uint8_t byte_at(const std::byte* words, std::size_t at) {
  return static_cast<std::uint8_t>(ptx::load<u32>(words + at / 4 * 4) >> (at % 4 * 8));
}

template <Format F>
BITMILL_DEVICE float value_of(std::int8_t code) {
  if constexpr (layout_of<F>.codes == Codes::e4m3) {
    return e4m3_per_half * ptx::half_to_float(e4m3_halves(static_cast<std::uint8_t>(code)));
  } else if constexpr (layout_of<F>.codes == Codes::nf4) {
    return device_nf4_levels[static_cast<std::uint8_t>(code)];
  } else {
    return code;
  }
}

/// Weights k to k + 7 of a tile's row, by the operations of PlainBlock::weight.
template <Format F>
BITMILL_DEVICE Vec<float, 8> tile_weights(const std::byte* tile, unsigned row, unsigned k) {
  constexpr UnitShape shape = unit_shape_of<F>;
  const std::byte* codes = tile + row * shape.tile.pitch;
  const std::byte* column = tile + column_offset(row);
  const unsigned block = k / shape.block_weights;

  float scale = ptx::load<float>(column + shape.tile.scales + block * column_bytes);
  if constexpr (shape.grouped) {
    const unsigned group = k / shape.span_weights;
    scale *= static_cast<float>(
        ptx::load<GroupScale<F>>(column + shape.tile.group_scales + group * column_bytes));
  }
  float offset = -0.0F;  // which changes no sum, not even the sign of a zero
  if constexpr (shape.offset)
    offset = ptx::load<float>(column + shape.tile.offsets + block * column_bytes);
  if constexpr (shape.offset && shape.grouped) {
    const unsigned group = k % shape.block_weights / shape.span_weights;
    offset *= byte_at(codes, shape.weights + 16 * block + group);
  }

  Vec<std::int8_t, 8> eight;
  if constexpr (shape.interleave == 1) {
    eight = ptx::load<Vec<std::int8_t, 8>>(codes + k);
  } else {
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 8; ++i)
      eight[i] = static_cast<std::int8_t>(byte_at(codes, position_of(k + i, shape.interleave)));
  }
  Vec<float, 8> weights;
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < 8; ++i) weights[i] = ptx::fma(scale, value_of<F>(eight[i]), offset);
  return weights;
}

BITMILL_DEVICE void store_weights(const Output& out, std::size_t row, unsigned k, Vec<float, 8> w,
                                  float scale) {
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < 8; ++i) w[i] *= scale;
  out.store4(row, k, {w[0], w[1], w[2], w[3]});
  out.store4(row, k + 4, {w[4], w[5], w[6], w[7]});
}

/// The grid's x counts sets of 32 rows, and its y sets of as many units as there are warps.
template <Format F>
__global__ void __launch_bounds__(32 * most_decode_warps, 4) blocks_decode(const DecodeArgs args) {
  constexpr UnitShape shape = unit_shape_of<F>;
  take_turn();
  const std::size_t first_row = std::size_t{ptx::block_x()} * warp_rows;
  const unsigned index = ptx::block_y() * (ptx::threads() / 32) + ptx::warp();
  if (index >= args.w.units) return;

  std::byte* const tile = ptx::shared() + ptx::warp() * shape.tile.bytes;
  Unit<F> unit;
  const int picked =
      first_row + ptx::lane() < args.out.rows ? args.picks[first_row + ptx::lane()] : 0;
  const unsigned own = picked < 0 ? 0 : static_cast<unsigned>(picked);
  const float scale = picked < 0 ? not_a_number() : args.scale;
  unit.load(args.w, own / panel_rows, own % panel_rows, index);
  TileSink<F> sink(tile, ptx::lane());
  unit.decode(sink);
  ptx::sync_warp();

  constexpr unsigned lanes = shape.weights / 8;  // to a row
  const unsigned k = ptx::lane() % lanes * 8;
  BITMILL_DEVICE_NO_UNROLL
  for (unsigned row = ptx::lane() / lanes; row < warp_rows; row += 32 / lanes) {
    store_weights(args.out, first_row + row, index * shape.weights + k,
                  tile_weights<F>(tile, row, k), ptx::shuffle(scale, row));
  }
}

}  // namespace bitmill::detail::cu::blocks
