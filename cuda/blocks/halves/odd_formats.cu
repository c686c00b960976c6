#include "blocks/halves/kernels.hpp"

namespace bitmill::detail::cu::blocks {

HalfKernels odd_half_kernels(Format format) { return find_half_kernels<2>(format); }

}  // namespace bitmill::detail::cu::blocks
