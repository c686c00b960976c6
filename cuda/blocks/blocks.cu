// Weights in a block format on a device, and the launches that make up one product.
#include "bitmill/formats/weight_rows.hpp"
#include "blocks/halves/product.hpp"
#include "blocks/kernels.hpp"
#include "blocks/upload.hpp"
#include "dense/dense.hpp"

namespace bitmill::detail::cu {
namespace blocks {
namespace {

constexpr unsigned round_threads = 128;

/// It takes little time, so one kernel serves every format. The grid's x counts rows of X.
__global__ void __launch_bounds__(round_threads)
    blocks_round(Input x, UnitShape shape, Records to) {
  take_turn();
  const unsigned k = (ptx::block_y() * round_threads + ptx::thread()) * 8;
  round_eight(x.load8(ptx::block_x(), k), ptx::block_x(), k, shape, to);
}

class BlockResident : public Resident {
 public:
  BlockResident(Format format, const Surveyed& w, float scale)
      : shape_(unit_shape(format)),
        kernels_(is_sampled(format) ? sampled_kernels(format) : other_kernels(format)),
        w_(w),
        scale_(scale) {}

  void load(KernelLoader& loader, const gpu::Target& target) const override {
    loader.load(blocks_round, kernels_.decode);
    for (const auto kernel : kernels_.dp4a) loader.load(kernel);
    for (const auto kernel : kernels_.mma) loader.load(kernel);
    load_halves(loader, traits.format);
    load_dense(loader, target, Format::BF16);
  }

  Status multiply(const Product& product) const override {
    if (product.plan.kernel == block_kernel::decoded) return multiply_decoded(product);
    if (product.plan.kernel == block_kernel::dp4a || product.plan.kernel == block_kernel::mma)
      return multiply_rounded(product);
    return multiply_halves(product, w_, scale_);
  }

  Status dequantize(const Queue& queue, const Output& out) const override {
    return decode(queue, {w_.panels, scale_, out, nullptr, 0});
  }

 private:
  Status decode(const Queue& queue, const DecodeArgs& args) const {
    const unsigned warps = decode_warps(queue.shared_limit, shape_);
    if (warps == 0) {
      return error(StatusCode::unsupported, "decoding ", name(traits.format), " needs ",
                   shape_.tile.bytes, " bytes of shared memory, and the device has ",
                   queue.shared_limit);
    }
    const gpu::Grid grid{static_cast<unsigned>(ceil_div(args.floats.rows, warp_rows)),
                         static_cast<unsigned>(ceil_div(w_.panels.units, warps))};
    return queue.launch(kernels_.decode, {grid, 32 * warps, warps * shape_.tile.bytes}, args);
  }

  Status multiply_rounded(const Product& product) const {
    const gpu::TileConfig& tile = product.plan.tile;
    const BlockProblem p(product.problem);
    const auto at = p.workspace(tile.split_k);
    const unsigned terms = terms_for(product.plan.activations);
    const bool mma = tile.use_tensor_core;

    std::byte* records = nullptr;
    if (product.plan.variant != rounds_x_itself) {
      records = product.workspace + at.records;
      const std::size_t record = shape_.record.bytes;
      const Records to{records, mma ? record : p.units * record, mma ? p.tokens * record : record,
                       p.units, terms};
      const std::size_t parts = ceil_div(p.units * shape_.weights, 8 * round_threads);
      const gpu::Grid grid{static_cast<unsigned>(p.m), static_cast<unsigned>(parts)};
      Status status =
          product.queue.launch(blocks_round, {grid, round_threads}, product.x, shape_, to);
      if (!status.ok()) return status;
    }

    const Destination<float> to{{product.y, scale_},
                                tile.split_k,
                                tile.split_k > 1 ? product.workspace + at.partials : nullptr};
    const auto kernel = mma ? kernels_.mma[tile.tile_m / 32] : kernels_.dp4a[tile.tile_m / 2];
    const Status status = product.queue.launch(
        kernel, product.plan,
        {w_.panels, product.x, records, terms, tile.tile_n, tile.tile_k / shape_.weights, to});
    return status.ok() ? to.finish(product.queue) : status;
  }

  /// The tensor's scale waits for the sum, so that ternary weights stay exact in BF16.
  Status multiply_decoded(const Product& product) const {
    const DecodedBands bands(product.target, traits);
    const Output& y = product.y;
    for (std::size_t first = 0; first < traits.n; first += bands.rows) {
      Product band = product;
      band.problem = bands.band(product.problem, first);
      band.plan = plan_dense(product.target, band.problem);
      band.y = {y.data + first * sizeof(float), y.rows, band.problem.w.n, y.stride};
      band.workspace += bands.bytes;

      Panels rest = w_.panels;
      rest.data += first / panel_rows * rest.pitch;
      rest.count -= static_cast<unsigned>(first / panel_rows);
      const Output shape{nullptr, band.problem.w.n, traits.k, 0};
      Status status = decode(product.queue, {rest, 1.0F, shape, product.workspace, bands.pitch});
      if (status.ok()) status = multiply_dense(band, product.workspace, scale_);
      if (!status.ok()) return status;
    }
    return {};
  }

  UnitShape shape_;
  Kernels kernels_;
  Surveyed w_;
  float scale_;
};

}  // namespace
}  // namespace blocks

Result<std::unique_ptr<Resident>> upload_blocks(const WeightsView& w, const InputRows& rows,
                                                DeviceMemory& memory) {
  const auto panels = blocks::upload_panels(w, rows, memory);
  if (!panels.ok()) return panels.status();
  return make_resident<blocks::BlockResident>({gpu::WeightKind::blocks, w.format, w.rows, w.cols},
                                              w.format, *panels, total_scale(w, rows));
}

}  // namespace bitmill::detail::cu
