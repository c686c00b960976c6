#include <cmath>
#include <vector>

#include "support/library.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support {
namespace {

constexpr std::byte untouched{0xA5};

class Quantize : public testing::TestWithParam<FormatInfo> {
 protected:
  static Format format() { return GetParam().format; }

  /// Quantizes a row and decodes it again, or checks that a refusal wrote nothing.
  static Result<std::vector<float>> round_trip(std::vector<float> row) {
    const std::vector<std::byte> blank(*row_bytes(format(), row.size()), untouched);
    auto bytes = blank;
    if (Status status = quantize({row.data(), 1, row.size()}, format(), bytes); !status.ok()) {
      EXPECT_EQ(bytes, blank);
      return status;
    }
    EXPECT_TRUE(
        succeeded(dequantize({format(), bytes, 1, row.size()}, {row.data(), 1, row.size()})));
    return row;
  }
};

TEST_P(Quantize, WritesTheBytesOfGgml) {
  const auto input = read_vector<float>("input", ".values");
  auto expected = read_vector<std::byte>(GetParam().name, ".quantized");
  expected.push_back(untouched);

  const std::size_t rows = 4, cols = input.size() / rows, stride = cols + 3;
  std::vector<float> spaced(rows * stride, NAN);
  for (std::size_t row = 0; row < rows; ++row)
    std::copy_n(&input[row * cols], cols, &spaced[row * stride]);
  std::vector<std::byte> out(expected.size(), untouched);
  ASSERT_OK(quantize({spaced.data(), rows, cols, stride}, format(), out));
  EXPECT_EQ(out, expected);
}

TEST_P(Quantize, KeepsEmptyBlocksEmpty) {
  for (const float value : {0.0F, -0.0F, 1e-38F, -1e-45F}) {
    const auto back = round_trip(std::vector<float>(256, value));
    ASSERT_OK(back.status());
    for (const float weight : *back) ASSERT_LE(std::abs(weight), 1.01F * std::abs(value));
  }
}

TEST_P(Quantize, RefusesNonFiniteValuesUnlessItHoldsFloats) {
  for (const float value : {NAN, -INFINITY}) {
    std::vector<float> row(512, 1.0F);
    row[300] = value;
    const auto back = round_trip(row);
    if (GetParam().block_weights == 1) {
      ASSERT_OK(back.status());
      EXPECT_EQ(std::fpclassify((*back)[300]), std::fpclassify(value));
    } else {
      EXPECT_TRUE(refused(back.status(), {GetParam().name, "column 300", "NaN or infinity"}));
    }
  }
}

TEST_P(Quantize, HoldsALargeValueOrRefusesIt) {
  for (const float value : {1999.0F, 6e4F, 1e5F, 1e7F, 3.4e38F}) {
    std::vector<float> row(512, 0.0F);
    row[300] = -value;
    row[301] = value / 2;
    const auto back = round_trip(row);
    if (back.ok()) {
      // Q1_0 gives every weight the mean magnitude of its block.
      const double held = format() == Format::Q1_0 ? 1.5 * value / 128 : value;
      EXPECT_NEAR((*back)[300], -held, 0.01 * held);
    } else {
      EXPECT_GT(value, 65504.0F);
      EXPECT_TRUE(refused(back.status(), {GetParam().name, "column 300", "too large"}));
    }
  }
}

auto quantizable_formats() {
  std::vector<FormatInfo> list(formats().begin(), formats().end());
  std::erase_if(list, [](const FormatInfo& info) { return !info.can_quantize; });
  return testing::ValuesIn(list);
}

INSTANTIATE_TEST_SUITE_P(All, Quantize, quantizable_formats(), testing::PrintToStringParamName());

TEST(QuantizeErrors, NameTheCause) {
  std::vector<float> in(256);
  std::vector<std::byte> out(144);
  EXPECT_TRUE(refused(quantize({in.data(), 1, 256}, Format::Q4_K, out), {"Q4_K", "not supported"},
                      StatusCode::unsupported));
  EXPECT_TRUE(refused(quantize({in.data(), 1, 256}, Format::Q8_0, out), {"272", "144"}));
  EXPECT_TRUE(refused(quantize({in.data(), 1, 40}, Format::Q4_0, out), {"32", "40"}));
  EXPECT_TRUE(
      refused(quantize({in.data(), 1, 32}, Format::Q4_0, std::as_writable_bytes(std::span(in))),
              {"overlaps"}));
  ASSERT_OK(quantize({nullptr, 0, 32}, Format::Q4_0, {}));
}

}  // namespace
}  // namespace bitmill::support
