// Every code of FP8 and NF4, through each kernel's own way to widen it.

#include <cmath>
#include <cstring>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "bitmill/formats/float_codes.hpp"
#include "support/compiled_formats.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::float_codes_test {
namespace {

float e4m3(std::size_t code) {
  const int exponent = static_cast<int>(code >> 3 & 15), fraction = static_cast<int>(code & 7);
  if (exponent == 15 && fraction == 7) return NAN;
  const double size =
      exponent == 0 ? std::ldexp(fraction, -9) : std::ldexp(8 + fraction, exponent - 10);
  return static_cast<float>(code < 128 ? size : -size);
}

class FloatCodes : public OnIsa, public testing::WithParamInterface<Isa> {
 protected:
  void SetUp() override { start(GetParam()); }

  /// Row r is one block with a scale of 2, and every byte of its codes is r. Token t picks column
  /// t.
  template <class Value>
  void expect_every_byte(Format format, const Value& value) {
    if (!is_compiled(format)) GTEST_SKIP() << "this build lacks the format";
    constexpr std::size_t n = 256, k = 64;
    constexpr float scale = 2;
    const std::size_t size = format_info(format)->block_bytes;
    std::vector<std::byte> bytes(n * size);
    for (std::size_t row = 0; row < n; ++row) {
      std::memset(&bytes[row * size], static_cast<int>(row), size);
      std::memcpy(&bytes[row * size], &scale, sizeof scale);
    }
    std::vector<float> x(k * k), y(k * n);
    for (std::size_t t = 0; t < k; ++t) x[t * k + t] = 1;

    const WeightsView w{format, bytes, n, k};
    for (const std::size_t m : {std::size_t{1}, k}) {
      for (std::size_t t = 0; t < k; t += m)
        ASSERT_OK(matmul(context(), {&x[t * k], m, k}, w, {&y[t * n], m, n}));
      for (std::size_t i = 0; i < y.size(); ++i) {
        const float wanted = scale * value(i % n, i / n);
        ASSERT_TRUE(std::isnan(wanted) ? std::isnan(y[i]) : y[i] == wanted)
            << "M = " << m << ", byte " << i % n << ", column " << i / n << " gives " << y[i];
      }
    }
  }
};

TEST_P(FloatCodes, OfFp8HaveTheirValues) {
  expect_every_byte(Format::F8_64, [](std::size_t byte, std::size_t) { return e4m3(byte); });
}

TEST_P(FloatCodes, OfNf4HaveTheirValues) {
  expect_every_byte(Format::NF4, [](std::size_t byte, std::size_t col) {
    return detail::nf4_levels[col % 32 < 16 ? byte & 15 : byte >> 4];
  });
}

INSTANTIATE_TEST_SUITE_P(, FloatCodes, all_isas(), testing::PrintToStringParamName());

}  // namespace
}  // namespace bitmill::support::float_codes_test
