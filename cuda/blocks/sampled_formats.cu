#include "blocks/kernels.hpp"

namespace bitmill::detail::cu::blocks {

Kernels sampled_kernels(Format format) { return find_kernels<true>(format); }

}  // namespace bitmill::detail::cu::blocks
