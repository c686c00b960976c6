#include "blocks/halves/kernels.hpp"

namespace bitmill::detail::cu::blocks {

HalfKernels even_half_kernels(Format format) { return find_half_kernels<1>(format); }

}  // namespace bitmill::detail::cu::blocks
