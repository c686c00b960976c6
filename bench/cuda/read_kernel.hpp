#pragma once

#include <cuda_runtime.h>

#include <cstddef>

namespace bitmill::bench {

/// Queues a kernel that only reads these bytes, a multiple of 16.
cudaError_t queue_read(cudaStream_t stream, void* data, std::size_t bytes);

}  // namespace bitmill::bench
