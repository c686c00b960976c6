#include <limits>
#include <string>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "support/guarded_buffer.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::dequantize_test {
namespace {

class Dequantize : public testing::TestWithParam<FormatInfo> {};

TEST_P(Dequantize, GivesTheBitsOfItsOracle) {
  const GuardedBuffer blocks(read_vector<std::byte>(GetParam().name, ".blocks"));
  const auto expected = read_vector<std::uint32_t>(GetParam().name, ".values");
  ASSERT_EQ(blocks.bytes().size(), *row_bytes(GetParam().format, expected.size()));

  // As one long row, and as rows of one block.
  for (const std::size_t cols : {expected.size(), GetParam().block_weights}) {
    const std::size_t rows = expected.size() / cols;
    std::vector<float> out(expected.size());
    ASSERT_OK(
        dequantize({GetParam().format, blocks.bytes(), rows, cols}, {out.data(), rows, cols}));
    for (std::size_t i = 0; i < out.size(); ++i)
      ASSERT_EQ(std::bit_cast<std::uint32_t>(out[i]), expected[i]) << "weight " << i;
  }
}

TEST_P(Dequantize, HonoursStridesAndTheScale) {
  const auto blocks = read_vector<std::byte>(GetParam().name, ".blocks");
  const auto values = read_vector<float>(GetParam().name, ".values");
  const std::size_t rows = 4, cols = 256, stride = 259;
  std::vector<float> out(rows * stride, 7.0F);
  ASSERT_OK(dequantize(
      {GetParam().format, blocks, rows, cols, *row_bytes(GetParam().format, 2 * cols), 0.5F},
      {out.data(), rows, cols, stride}));
  for (std::size_t i = 0; i < out.size(); ++i) {
    ASSERT_EQ(out[i], i % stride < cols ? 0.5F * values[i / stride * 2 * cols + i % stride] : 7.0F);
  }
}

INSTANTIATE_TEST_SUITE_P(All, Dequantize, all_formats(), testing::PrintToStringParamName());

TEST(DequantizeErrors, NameTheCause) {
  std::vector<float> out(64);
  const std::vector<std::byte> bytes(36);
  EXPECT_TRUE(
      refused(dequantize({Format::Q4_0, bytes, 2, 32}, {out.data(), 1, 64}), {"2 x 32", "1 x 64"}));
  EXPECT_TRUE(refused(dequantize({Format::Q8_0, bytes, 2, 32}, {out.data(), 2, 32}), {"68", "36"}));
  EXPECT_TRUE(refused(dequantize({Format::Q4_0, bytes, 2, 32}, {nullptr, 2, 32}), {"null"}));
  EXPECT_TRUE(
      refused(dequantize({Format::Q4_0, std::as_bytes(std::span(out)), 2, 32}, {out.data(), 2, 32}),
              {"overlaps"}));
  ASSERT_OK(dequantize({Format::Q4_0, {}, 3, 0}, {nullptr, 3, 0}));
}

TEST(DequantizeErrors, I2STakesItsBlocksWithTheWholeTrailerOrNone) {
  std::vector<float> out(256);
  std::vector<std::byte> bytes(128);
  const auto with = [&](std::size_t size, std::size_t rows, std::size_t stride = 0) {
    return dequantize({Format::I2_S, std::span(bytes).first(size), rows, 64, stride},
                      {out.data(), rows, 64});
  };
  ASSERT_OK(with(64, 4));
  ASSERT_OK(with(96, 4));
  for (const std::size_t size : {32U, 63U, 68U, 128U})
    EXPECT_TRUE(refused(with(size, 4), {"exactly 64", "trailer", std::to_string(size)}));
  EXPECT_TRUE(refused(with(48, 3), {"N * K", "128", "3 x 64"}));
  EXPECT_TRUE(refused(with(128, 4, 32), {"K to be a multiple of 128"}));
  detail::write(&bytes[64], std::numeric_limits<float>::infinity());
  EXPECT_TRUE(refused(with(96, 4), {"not finite"}));
}

}  // namespace
}  // namespace bitmill::support::dequantize_test
