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

  // value() and require() abort with a message if a call fails. To recover, test ok() instead.
  // Listing a format on a call compiles the code of no other.
  std::vector<std::byte> bytes(n * row_bytes(Format::Q4_0, k).value());
  quantize<Format::Q4_0>({weights.data(), n, k}, Format::Q4_0, bytes).require();
  const WeightsView w{Format::Q4_0, bytes, n, k};

  Context context = Context::create({.threads = 2}).value();
  matmul<Format::Q4_0>(context, {x.data(), m, k}, w, {y.data(), m, n}).require();

  std::printf("y[0] = %g, on %s\n", y[0], which_kernel(context, m, w).value().name().c_str());
  return std::abs(y[0] - 96.0F) < 1e-3F ? 0 : 1;
}
