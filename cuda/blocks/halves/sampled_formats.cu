#include "blocks/halves/kernels.hpp"

namespace bitmill::detail::cu::blocks {

HalfKernels sampled_half_kernels(Format format) { return find_half_kernels<0>(format); }

}  // namespace bitmill::detail::cu::blocks
