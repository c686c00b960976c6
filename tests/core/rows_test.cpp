#include "bitmill/core/rows.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>

namespace bitmill::detail::rows_test {
namespace {

TEST(Rows, OverlapAgreesWithMarkingEveryByte) {
  std::array<std::byte, 256> memory{};
  std::mt19937 random(1);
  const auto draw = [&] {
    const std::size_t length = 1 + random() % 4;
    const std::size_t stride = length + random() % 12;
    const std::size_t per_batch = 1 + random() % 3;
    return OutputRows{
        &memory[random() % 40],           per_batch * (1 + random() % 3), length, stride, per_batch,
        per_batch * stride + random() % 8};
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const OutputRows a = draw();
    const OutputRows b = draw();
    memory = {};
    for (std::size_t i = 0; i < a.count * a.length; ++i)
      a[i / a.length][i % a.length] = std::byte{1};
    bool shared = false;
    for (std::size_t i = 0; i < b.count * b.length; ++i)
      shared |= b[i / b.length][i % b.length] == std::byte{1};
    ASSERT_EQ(overlap({a.data, a.count, a.length, a.stride, a.per_batch, a.batch_stride}, b),
              shared);
  }
}

}  // namespace
}  // namespace bitmill::detail::rows_test
