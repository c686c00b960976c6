// The fused kernel for projections in different formats. Each thread block takes one of them.
#include "blocks/halves/kernels.hpp"

namespace bitmill::detail::cu::blocks {
namespace {

template <Format F>
BITMILL_DEVICE bool multiply_if(Format format, const HalfArgs& args) {
  static_assert(!is_costly(F), "one plan must suit the registers of all");
  if constexpr (has_block_kernels<F>) {
    if (format == F) multiply_fused<F>(args);
  }
  return format == F;
}

template <Format... Formats>
__global__ void __launch_bounds__(32 * fused_warps, 1)
    blocks_f16_mixed(const __grid_constant__ HalfArgs args) {
  const Format format = args.parts.of_band(ptx::block_x() * args.bands).sides[0].format;
  // It stops at the match, so that `format` holds no register during the product.
  static_cast<void>((multiply_if<Formats>(format, args) || ...));
}

template <auto Mix, std::size_t... Index>
HalfKernels::Multiply kernel_of(std::index_sequence<Index...> /*all*/) {
  static_assert(((unit_shape_of<Mix[Index]>.weights == unit_shape_of<Mix[0]>.weights) && ...));
  return blocks_f16_mixed<Mix[Index]...>;
}

}  // namespace

HalfKernels::Multiply mixed_kernel(Format format) {
  if (is_among(format, k_quant_mix))
    return kernel_of<k_quant_mix>(std::make_index_sequence<k_quant_mix.size()>());
  return kernel_of<short_block_mix>(std::make_index_sequence<short_block_mix.size()>());
}

}  // namespace bitmill::detail::cu::blocks
