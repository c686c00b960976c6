#include "read_kernel.hpp"

namespace bitmill::bench {
namespace {

constexpr unsigned threads = 256;
constexpr unsigned loads = 4;

__global__ void __launch_bounds__(threads) read_kernel(uint4* data, std::size_t count) {
  const std::size_t first = std::size_t{blockIdx.x} * threads * loads + threadIdx.x;
  unsigned digest = 0;
#pragma unroll
  for (unsigned i = 0; i < loads; ++i) {
    const uint4 v = first + i * threads < count ? __ldcs(data + first + i * threads) : uint4{};
    digest ^= v.x ^ v.y ^ v.z ^ v.w;
  }
  if (digest == 0x9E37'79B9) data->x = 0;  // all but never, which the compiler cannot know
}

}  // namespace

cudaError_t queue_read(cudaStream_t stream, void* data, std::size_t bytes) {
  const std::size_t count = bytes / sizeof(uint4);
  const auto blocks = static_cast<unsigned>((count + threads * loads - 1) / (threads * loads));
  read_kernel<<<blocks, threads, 0, stream>>>(static_cast<uint4*>(data), count);
  return cudaGetLastError();
}

}  // namespace bitmill::bench
