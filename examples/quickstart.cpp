// Quantizes a matrix and multiplies by it.
//
//     g++ -std=c++20 -O2 -Iinclude examples/quickstart.cpp

#include <bitmill/bitmill.hpp>
#include <cmath>
#include <cstdio>
#include <vector>

int main() {
  using namespace bitmill;
  constexpr std::size_t m = 2, n = 16, k = 64;
  const std::vector<float> weights(n * k, 0.5F);
  const std::vector<float> x(m * k, 3.0F);
  std::vector<float> y(m * n);

  std::vector<std::byte> bytes(n * *row_bytes(Format::Q4_0, k));
  const WeightsView w{Format::Q4_0, bytes, n, k};
  auto context = Context::create({.threads = 2});

  Status status = context.status();
  if (status.ok()) status = quantize({weights.data(), n, k}, Format::Q4_0, bytes);
  if (status.ok()) status = matmul<Format::Q4_0>(*context, {x.data(), m, k}, w, {y.data(), m, n});
  if (!status.ok()) {
    std::fprintf(stderr, "%s\n", status.message().c_str());
    return 1;
  }

  std::printf("y[0] = %g, on %s\n", y[0], which_kernel(*context, m, w)->name().c_str());
  return std::abs(y[0] - 96.0F) < 1e-3F ? 0 : 1;
}
