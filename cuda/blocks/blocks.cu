// Weights in a block format on a device, and the launches that make up one product.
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
  explicit BlockResident(const Surveyed& w)
      : shape_(unit_shape(w.format)),
        kernels_(is_sampled(w.format) ? sampled_kernels(w.format) : other_kernels(w.format)),
        w_(w) {}

  void load(KernelLoader& loader, const gpu::Target& target) const override {
    loader.load(blocks_round, kernels_.decode);
    if (format_info(traits.format)->rounds_x) {
      for (const auto kernel : kernels_.dp4a) loader.load(kernel);
      for (const auto kernel : kernels_.mma) loader.load(kernel);
    }
    load_halves(loader, traits.format);
    load_dense(loader, target, Format::BF16);
  }

  Status multiply(const Product& product) const override {
    if (product.plan.kernel == block_kernel::decoded) return multiply_decoded(product);
    if (product.plan.kernel == block_kernel::dp4a || product.plan.kernel == block_kernel::mma)
      return multiply_rounded(product);
    return multiply_halves(product, stored);
  }

  Status gather(const Queue& queue, const Slice& w, const Picks& picks,
                const Output& out) const override {
    return decode(queue, {stored(w).panels, w_.scale, picks, out});
  }

 private:
  static Surveyed stored(const Slice& slice) {
    const auto& whole = static_cast<const BlockResident&>(*slice.whole);
    const auto count = [](std::size_t size, unsigned each) {
      return static_cast<unsigned>(ceil_div(size, each));
    };
    const UnitShape& shape = whole.shape_;
    Surveyed w = whole.w_;
    w.panels = w.panels.part(
        shape.bytes, count(slice.first_row, panel_rows), count(slice.first_col, shape.weights),
        count(slice.traits.n, panel_rows), count(slice.traits.k, shape.weights));
    w.row_factors += slice.first_row;
    return w;
  }

  Status decode(const Queue& queue, const DecodeArgs& args) const {
    const unsigned warps = decode_warps(queue.shared_limit, shape_);
    if (warps == 0) {
      return error(StatusCode::unsupported, "decoding ", name(traits.format), " needs ",
                   shape_.tile.bytes, " bytes of shared memory, and the device has ",
                   queue.shared_limit);
    }
    const gpu::Grid grid{static_cast<unsigned>(ceil_div(args.out.rows, warp_rows)),
                         static_cast<unsigned>(ceil_div(args.w.units, warps))};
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

    const Destination<float> to{{product.y(), w_.scale},
                                tile.split_k,
                                tile.split_k > 1 ? product.workspace + at.partials : nullptr};
    const auto kernel = mma ? kernels_.mma[tile.tile_m / 32] : kernels_.dp4a[tile.tile_m / 2];
    const Status status = product.queue.launch(
        kernel, product.plan,
        {stored(product.members[0].w).panels, product.expert_tiles(), product.x, records, terms,
         tile.tile_n, tile.tile_k / shape_.weights, to});
    return status.ok() ? to.finish(product.queue) : status;
  }

  /// The tensor's scale waits for the sum, so that ternary weights stay exact in BF16.
  Status multiply_decoded(const Product& product) const {
    const Slice& whole = product.members[0].w;
    const DecodedBands bands(product.target, whole.traits);
    const Output& y = product.y();
    for (std::size_t first = 0; first < whole.traits.n; first += bands.rows) {
      Product band = product;
      band.problem = bands.band(product.problem, first);
      band.plan = plan_dense(product.target, band.problem);
      band.workspace += bands.bytes;
      const std::size_t n = band.problem.w.n;
      Member member{.w = whole, .finish = {{y.data + first * sizeof(float), y.rows, n, y.stride}}};
      member.w.first_row += first;
      band.members = {&member, 1};

      // The dense kernels read the padding of each row too, so it must hold numbers.
      const Output copy{product.workspace, n, bands.pitch / sizeof(Bfloat16), bands.pitch,
                        gpu::Element::bf16};
      Status status = decode(product.queue, {stored(member.w).panels, 1.0F, {nullptr, n}, copy});
      if (status.ok())
        status = multiply_dense(band, {copy.data, bands.pitch, static_cast<unsigned>(n), w_.scale});
      if (!status.ok()) return status;
    }
    return {};
  }

  UnitShape shape_;
  Kernels kernels_;
  Surveyed w_;
};

}  // namespace
}  // namespace blocks

Result<std::unique_ptr<Resident>> upload_blocks(const WeightsView& w, const InputRows& rows,
                                                DeviceMemory& memory) {
  const auto panels = blocks::upload_panels(w, rows, memory);
  if (!panels.ok()) return panels.status();
  return make_resident<blocks::BlockResident>({gpu::WeightKind::blocks, w.format, w.rows, w.cols},
                                              *panels);
}

}  // namespace bitmill::detail::cu
