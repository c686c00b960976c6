// Any number of tokens, which an earlier launch has converted. A tile is a band for each warp, by
// the kernel's tokens. A thread block stays for tile after tile, and fetches the start of each
// during the end of the one before. The grid's y splits K.
#pragma once

#include "blocks/halves/band_stream.hpp"
#include "blocks/halves/feeds.hpp"

namespace bitmill::detail::cu::blocks {

/// One of a thread block's tiles, as one warp sees it.
struct HalfTile {
  const std::byte* lines = nullptr;  ///< From the block's first step on. Null past the last tile.
  unsigned first_token = 0;
  unsigned band;

  BITMILL_DEVICE HalfTile(const HalfArgs& args, unsigned number, unsigned tokens, unsigned strips,
                          const StepRange& steps)
      : band(args.w.count) {
    if (number >= args.tiles) return;
    const TileOrigin origin(args.to.epilogue.y, tokens, args.bands * band_rows, number);
    lines = args.lines + (origin.row * args.order.steps + std::size_t{steps.first} * tokens) *
                             (strips * line_bytes);
    first_token = static_cast<unsigned>(origin.row);
    band = static_cast<unsigned>(origin.col / band_rows) + ptx::warp();
  }
};

template <Format F, class Feed>
BITMILL_DEVICE void multiply_half_tiles(const HalfArgs& args) {
  constexpr Tiled kernel = Feed::kernel;
  constexpr unsigned strips = strips_of(unit_shape_of<F>);
  constexpr unsigned step_stages = strips / kernel.stage_strips();
  ptx::let_next_launch_start();
  const StepRange steps(args.order.steps, ptx::block_y(), ptx::blocks_y());
  const auto tile_at = [&](unsigned number) {
    return HalfTile(args, number, kernel.tokens, strips, steps);
  };
  const auto each_tile = [&](HalfTile tile, auto visit) {
    BITMILL_DEVICE_NO_UNROLL
    for (unsigned number = ptx::block_x(); tile.lines != nullptr;) {
      const HalfTile next = tile_at(number += ptx::blocks_x());
      visit(tile, next.band, TileLines{tile.lines, next.lines, steps.count * step_stages});
      tile = next;
    }
  };
  const HalfTile first = tile_at(ptx::block_x());
  const TileLines first_lines{first.lines, nullptr, steps.count * step_stages};

  if constexpr (!kernel.wgmma) {
    if (ptx::warp() == args.bands) {
      Feed feed(args, first_lines);
      return each_tile(
          first, [&](const HalfTile&, unsigned, const TileLines& lines) { feed.supply(lines); });
    }
  }

  std::byte* const slabs = ptx::shared() + slabs_at(kernel, args.stages) +
                           ptx::warp() * args.slabs * slab_bytes(unit_shape_of<F>);
  BandStream<F, kernel.tokens> stream(args.w, slabs, args.slabs, steps, first.band);
  pairs::Floats factors = args.factors(first.band);
  Feed feed(args, first_lines);
  each_tile(first, [&](const HalfTile& tile, unsigned next_band, const TileLines& lines) {
    BandSums<kernel.tokens> sums;
    stream.run(tile.band, next_band, factors, [&](unsigned step, unsigned strip, Fragments& w) {
      feed.add(sums, w, strip, step * step_stages + strip / kernel.stage_strips(), lines);
    });
    const pairs::Floats next_factors = args.factors(next_band);
    feed.finish(sums);
    sums.template write<F>(args, tile.band, factors, tile.first_token,
                           args.token_scales + tile.first_token);
    factors = next_factors;
  });
}

template <Format F, unsigned Kernel>
__global__ void __launch_bounds__((most_threads<F, tiled_kernels[Kernel].warps>), 1)
    blocks_f16_mma(const HalfArgs args) {
  multiply_half_tiles<F, MmaFeed<Kernel>>(args);
}

template <Format F, unsigned Kernel>
__global__ void __launch_bounds__((most_threads<F, tiled_kernels[Kernel].warps>), 1)
    blocks_f16_wgmma(const HalfArgs args) {
  if (!ptx::has_wgmma()) return ptx::trap();
  multiply_half_tiles<F, WgmmaFeed<Kernel>>(args);
}

}  // namespace bitmill::detail::cu::blocks
