#include "blocks/halves/product.hpp"

#include <algorithm>
#include <bit>

#include "bitmill/gpu/halves_plan.hpp"
#include "blocks/halves/kernels.hpp"

namespace bitmill::detail::cu::blocks {
namespace {

constexpr unsigned most_converting_threads = 512;

/// A thread block takes a row of X. A tile has `tokens` of them.
__global__ void __launch_bounds__(most_converting_threads, 1)
    blocks_f16_convert(Input x, TokenOrder order, unsigned tokens, std::byte* lines,
                       float* scales) {
  ptx::let_next_launch_start();
  const unsigned row = ptx::block_x();
  const unsigned member = row & (tokens - 1);
  const std::size_t token_bytes = std::size_t{order.steps} * step_units * 2 << order.unit_bits;
  TokenWriter(x, row, 1, order,
              {lines + (row - member) * token_bytes, tokens * line_bytes, member, scales + row})
      .run(ptx::shared());
}

HalfKernels kernels_of(Format format) {
  constexpr std::array parts{sampled_half_kernels, even_half_kernels, odd_half_kernels};
  return parts[part_of(format)](format);
}

}  // namespace

Status multiply_halves(const Product& product, const Surveyed& w, float scale) {
  const gpu::Plan& plan = product.plan;
  const gpu::TileConfig& tile = plan.tile;
  const gpu::WeightTraits& traits = product.problem.w;
  const UnitShape shape = unit_shape(traits.format);
  const Variant variant = Variant::of(plan);
  const TokenOrder order{w.strip_turns, static_cast<unsigned>(std::countr_zero(shape.weights)),
                         shape.interleave, steps_of(shape, traits.k)};
  HalfArgs args{w.panels,
                w.row_factors,
                scale,
                product.x,
                order,
                nullptr,
                nullptr,
                tile.tile_n / band_rows,
                variant.slabs,
                tile.stages,
                static_cast<unsigned>(tile.tiles(product.x.rows, traits.n)),
                {{product.y}, tile.split_k, nullptr}};
  const HalfKernels kernels = kernels_of(traits.format);
  if (plan.kernel == fused) return product.queue.launch(kernels.fused, plan, args);

  const Workspace at = workspace_of(product.problem, tile);
  std::byte* const lines = product.workspace + at.lines;
  auto* const scales = reinterpret_cast<float*>(product.workspace + at.scales);
  const auto threads = static_cast<unsigned>(std::min<std::size_t>(
      round_up(ceil_div(traits.k, product.x.rows < 512 ? 8 : 32), 32), most_converting_threads));
  Status status = product.queue.launch(
      blocks_f16_convert, {{static_cast<unsigned>(product.x.rows)}, threads, sizeof(u32)},
      product.x, order, tile.tile_m, lines, scales);
  if (!status.ok()) return status;

  args.lines = lines;
  args.token_scales = scales;
  args.to.partials = product.workspace + at.partials;
  status = product.queue.launch(kernels.tiled[variant.kernel], plan, args);
  return status.ok() ? args.to.finish(product.queue) : status;
}

void load_halves(KernelLoader& loader, Format format) {
  const HalfKernels kernels = kernels_of(format);
  loader.load(blocks_f16_convert, kernels.fused);
  for (const auto kernel : kernels.tiled) loader.load(kernel);
  load_reductions(loader);
}

}  // namespace bitmill::detail::cu::blocks
