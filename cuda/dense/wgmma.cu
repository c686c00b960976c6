// Hopper's wgmma and TMA, by way of CUTLASS.
#include <cutlass/cutlass.h>

#include <cute/tensor.hpp>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
// It needs those above.
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include "dense/launches.hpp"

namespace bitmill::detail::cu {
namespace dense {

template <gpu::Element Type>
struct Wgmma {
  static constexpr gpu::TileConfig tile = wgmma_tile(Type);

  /// Given floats, TMA rounds them to TF32 on their way to shared memory.
  using Value = std::conditional_t<Type == gpu::Element::f32, float, cutlass::bfloat16_t>;
  using Tile = cute::Shape<cute::Int<tile.tile_m>, cute::Int<tile.tile_n>, cute::Int<tile.tile_k>>;
  /// Two blocks share each load of W.
  using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
  using Rows = cutlass::layout::RowMajor;
  static constexpr int alignment = 16 / sizeof(Value);

  using Finish = typename cutlass::epilogue::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Tile, Cluster,
      cutlass::epilogue::collective::EpilogueTileAuto, float, float, void, Rows, 4, float, Rows, 4,
      cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;

  using Loop = typename cutlass::gemm::collective::CollectiveBuilder<
      cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Value, Rows, alignment, Value,
      cutlass::layout::ColumnMajor, alignment, float, Tile, Cluster,
      cutlass::gemm::collective::StageCount<tile.stages>,
      cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;

  using Kernel =
      cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Loop, Finish>;
  using Gemm = cutlass::gemm::device::GemmUniversalAdapter<Kernel>;

  static_assert(Kernel::SharedStorageSize <= gpu::facts(gpu::Sm::sm90a).shared_bytes);
  static_assert(Kernel::MaxThreadsPerBlock == wgmma_threads);
};

template <gpu::Element Type>
Status launch_typed(const Product& product, const Operand& x, const Operand& w, float scale) {
  using Value = typename Wgmma<Type>::Value;
  using Gemm = typename Wgmma<Type>::Gemm;
  const auto strides = [](std::size_t elements) {
    return cute::make_stride(static_cast<std::int64_t>(elements), cute::_1(), std::int64_t{0});
  };
  const Output& y = product.y;
  typename Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      {static_cast<int>(x.rows), static_cast<int>(w.rows),
       static_cast<int>(w.bytes / sizeof(Value)), 1},
      {reinterpret_cast<const Value*>(x.data), strides(x.stride / sizeof(Value)),
       reinterpret_cast<const Value*>(w.data), strides(w.stride / sizeof(Value))},
      {{scale, 0.0F},
       nullptr,
       strides(y.stride / sizeof(float)),
       reinterpret_cast<float*>(y.data),
       strides(y.stride / sizeof(float))}};
  arguments.hw_info.sm_count = static_cast<int>(product.target.multiprocessors);

  // The driver encodes TMA's descriptors, and needs a context that a new thread does not have yet.
  if (!has_wgmma_kernels()) return error(StatusCode::device_error, "cannot load the wgmma kernel");

  // This schedule takes no workspace, so nothing here allocates or waits.
  Gemm gemm;
  cutlass::Status result = Gemm::can_implement(arguments);
  if (result == cutlass::Status::kSuccess)
    result = gemm.run(arguments, nullptr, product.queue.stream);
  if (result == cutlass::Status::kSuccess) return {};
  cudaGetLastError();
  return error(StatusCode::device_error, "cannot launch the wgmma kernel for ", x.rows, " x ",
               w.rows, " x ", product.problem.w.k, ": ", cutlassGetStatusString(result));
}

Status launch_wgmma(const Product& product, const Operand& x, const Operand& w, float scale) {
  return product.problem.w.format == Format::F32
             ? launch_typed<gpu::Element::f32>(product, x, w, scale)
             : launch_typed<gpu::Element::bf16>(product, x, w, scale);
}

}  // namespace dense

bool has_wgmma_kernels() {
  using Kernel = dense::Wgmma<gpu::Element::bf16>::Kernel;
  cudaFuncAttributes attributes{};
  return check(cudaFuncGetAttributes(&attributes, cutlass::device_kernel<Kernel>), "load wgmma")
      .ok();
}

}  // namespace bitmill::detail::cu
