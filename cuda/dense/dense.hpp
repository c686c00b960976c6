// Products with F32, F16 and BF16 weights.
#pragma once

#include <cstddef>

#include "bitmill/gpu/dense_plan.hpp"
#include "family.hpp"

namespace bitmill::detail::cu {

/// For a plan from plan_dense(). The rows of `w` are aligned to 16 bytes, and padded as
/// dense_pitch() says.
Status multiply_dense(const Product& product, const std::byte* w, float scale);

void load_dense(KernelLoader& loader, const gpu::Target& target, Format format);

}  // namespace bitmill::detail::cu
