// Compiled several times, with different flags and a different name for UNIT.

#include <algorithm>
#include <array>
#include <bitmill/bitmill.hpp>

/// Whether 32 weights of 2 times 32 activations of 127 come out right, on every path.
bool UNIT() {  // NOLINT(readability-identifier-naming)
  using namespace bitmill;
  std::array<std::byte, 18> block{};
  block.fill(std::byte{0x99});
  detail::write_half(block.data(), 2.0F);
  std::array<float, 64> x{};
  x.fill(127.0F);

  for (const Isa isa : supported_isas()) {
    auto context = Context::create({.isa = isa});
    for (const std::size_t m : {1U, 2U}) {
      std::array<float, 2> y{};
      if (!context.ok()) return false;
      const Status status = matmul<Format::Q4_0>(*context, {x.data(), m, 32},
                                                 {Format::Q4_0, block, 1, 32}, {y.data(), m, 1});
      if (!status.ok() || y[m - 1] != 8128.0F) return false;
    }
  }
  return true;
}
