#include "blocks/kernels.hpp"

namespace bitmill::detail::cu::blocks {

Kernels other_kernels(Format format) { return find_kernels<false>(format); }

}  // namespace bitmill::detail::cu::blocks
