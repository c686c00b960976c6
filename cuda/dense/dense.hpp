// Products with F32, F16 and BF16 weights.
#pragma once

#include <cstddef>

#include "bitmill/gpu/dense_plan.hpp"
#include "family.hpp"

namespace bitmill::detail::cu {

/// For a plan from plan_dense(). The rows of `w` are aligned to 16 bytes, and padded as
/// dense_pitch() says.
Status multiply_dense(const Product& product, const std::byte* w, float scale);

/// Whether the build has CUTLASS's kernels, and the current device loads them.
bool has_wgmma_kernels();

}  // namespace bitmill::detail::cu
