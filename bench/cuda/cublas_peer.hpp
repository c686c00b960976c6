#pragma once

#include <optional>

#include "subjects.hpp"

namespace bitmill::bench {

/// The time of cuBLAS's product of X and W in one float format, with Y in floats. F32 runs as TF32.
/// Nothing where cuBLAS cannot be loaded.
std::optional<double> cublas_seconds(Format format, Shape shape, std::size_t m);

}  // namespace bitmill::bench
