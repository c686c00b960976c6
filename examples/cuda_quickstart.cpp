// Uploads Q4_0 weights and multiplies by them on the GPU. Link to bitmill::cuda and CUDA's runtime.

#include <cuda_runtime.h>

#include <bitmill/cuda.hpp>
#include <bitmill/formats/quantize.hpp>
#include <cmath>
#include <cstdio>
#include <vector>

namespace {

int fail(const bitmill::Status& status) {
  std::fprintf(stderr, "%s\n", status.message().c_str());
  return 1;
}

}  // namespace

int main() {
  using namespace bitmill;
  constexpr std::size_t m = 2, n = 16, k = 64;
  const std::vector<float> weights(n * k, 0.5F);
  const std::vector<float> x(m * k, 3.0F);
  std::vector<std::byte> bytes(n * *row_bytes(Format::Q4_0, k));
  if (Status status = quantize({weights.data(), n, k}, Format::Q4_0, bytes); !status.ok())
    return fail(status);

  const auto device = bitmill::cuda::Device::open();
  if (!device.ok()) return fail(device.status());
  const auto w = bitmill::cuda::Weights::upload(*device, {Format::Q4_0, bytes, n, k});
  if (!w.ok()) return fail(w.status());
  const auto plan = bitmill::cuda::plan(*w, m);
  if (!plan.ok()) return fail(plan.status());

  // X, Y and the workspace are the caller's.
  void* memory = nullptr;
  if (cudaMalloc(&memory, m * (k + n) * sizeof(float) + plan->workspace_bytes) != cudaSuccess)
    return fail({StatusCode::resource_exhausted, "cudaMalloc failed"});
  auto* const device_x = static_cast<float*>(memory);
  float* const device_y = device_x + m * k;
  const std::span workspace(reinterpret_cast<std::byte*>(device_y + m * n), plan->workspace_bytes);

  cudaMemcpy(device_x, x.data(), m * k * sizeof(float), cudaMemcpyHostToDevice);
  const Status status =
      bitmill::cuda::matmul({.workspace = workspace}, {device_x, m, k}, *w, {device_y, m, n});
  float first = 0;
  cudaMemcpy(&first, device_y, sizeof(first), cudaMemcpyDeviceToHost);
  cudaFree(memory);
  if (!status.ok()) return fail(status);

  std::printf("y[0] = %g, by %s\n", first, std::string(plan->kernel).c_str());
  return std::abs(first - 96.0F) < 1e-3F ? 0 : 1;
}
