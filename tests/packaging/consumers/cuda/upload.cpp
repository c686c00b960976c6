// Links to all the kernels. With a card it uploads weights, and without one it must be told why.

#include <bitmill/cuda.hpp>
#include <cstdio>

int main() {
  using namespace bitmill;
  const auto device = cuda::Device::open();
  if (!device.ok()) {
    std::puts(device.status().message().c_str());
    const StatusCode code = device.status().code();
    return code == StatusCode::unsupported || code == StatusCode::not_found ? 0 : 1;
  }

  const Bfloat16 values[32] = {};
  const WeightsView view{Format::BF16, std::as_bytes(std::span(values)), 1, 32};
  const auto w = cuda::Weights::upload(*device, view);
  std::puts(w.status().message().c_str());
  return w.ok() && cuda::plan(*w, 1).ok() ? 0 : 1;
}
