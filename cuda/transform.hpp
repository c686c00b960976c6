// Bringing X into the order or the basis of weights that have an InputTransform.
#pragma once

#include <cstddef>

#include "bitmill/core/views.hpp"
#include "matrices.hpp"
#include "runtime.hpp"

namespace bitmill::detail::cu {

/// A run of the Hadamard transform must fit in shared memory.
inline constexpr std::size_t longest_hadamard = 8192;

/// Floats from one row of a transformed X to the next.
constexpr std::size_t transformed_pitch(std::size_t k) { return round_up(k, 8); }

/// The transform's columns are in device memory.
Status transform_input(const Queue& queue, const InputTransform& transform, const Input& x,
                       float* to);

void load_transform(KernelLoader& loader);

}  // namespace bitmill::detail::cu
