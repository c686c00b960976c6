// Inputs that have broken other libraries, with answers worked out by arithmetic alone. This file
// is also built with kernels of its own at -O0 and at -Ofast, so it judges some floats by their
// bits.

#include <bitmill/bitmill.hpp>
#include <cmath>
#include <vector>

#include "support/compiled_formats.hpp"
#include "support/flush_to_zero.hpp"
#include "support/guarded_buffer.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::known_answers_test {
namespace {

constexpr std::uint16_t half_one = 0x3C00;

/// One row of `blocks` equal blocks: `fill` in every byte, then `halves` from byte `at`.
template <Format F>
std::vector<std::byte> row_of(std::size_t blocks, int fill, std::vector<std::uint16_t> halves,
                              std::size_t at = 0) {
  const std::size_t size = format_info(F)->block_bytes;
  std::vector<std::byte> bytes(blocks * size, static_cast<std::byte>(fill));
  for (std::size_t block = 0; block < blocks; ++block)
    std::memcpy(&bytes[block * size + at], halves.data(), 2 * halves.size());
  return bytes;
}

class KnownAnswers : public OnIsa, public testing::WithParamInterface<Isa> {
 protected:
  void SetUp() override { start(GetParam()); }

  /// Every result of the row times activations that are all `value`, over all kernels.
  template <Format F>
  std::vector<float> results(const std::vector<std::byte>& row, float value) {
    const std::size_t k = row.size() / format_info(F)->block_bytes * format_info(F)->block_weights;
    const GuardedBuffer w(row);
    std::vector<float> all;
    for (const Activations activations : {Activations::int8, Activations::f32}) {
      for (const std::size_t m : {1U, 5U, 17U, 25U}) {
        const std::vector<float> values(m * k, value);
        const GuardedBuffer x(std::as_bytes(std::span(values)));
        const GuardedBuffer y(std::as_bytes(std::span(values).first(m)));
        EXPECT_TRUE(succeeded(matmul<F>(context(), {x.floats(), m, k}, {F, w.bytes(), 1, k},
                                        {y.floats(), m, 1}, {activations})));
        all.insert(all.end(), y.floats(), y.floats() + m);
      }
    }
    return all;
  }

  static bool is_right(float y, float answer) {
#ifdef __FAST_MATH__
    return detail::is_finite(y) && std::abs(y - answer) <= 1e-6F * std::abs(answer);
#else
    return y == answer;
#endif
  }

  template <Format F>
  void expect(const std::vector<std::byte>& row, float value, float answer) {
    if (!is_compiled(F)) GTEST_SKIP() << "this build leaves out " << name(F);
    for (const float y : results<F>(row, value)) ASSERT_PRED2(is_right, y, answer);
  }

  /// Row r of W is all r % 7 + 1, and row t of X all 127 (t + 1). Y starts as NaNs.
  static void expect_every_output(Context& on, std::size_t m, std::size_t n, std::size_t k) {
    std::vector<std::byte> bytes = row_of<Format::Q4_0>(n * k / 32, 0x99, {half_one});
    for (std::size_t block = 0; block < n * k / 32; ++block)
      detail::write_half(&bytes[18 * block], static_cast<float>(block / (k / 32) % 7 + 1));
    std::vector<float> x;
    for (std::size_t t = 0; t < m; ++t) x.insert(x.end(), k, static_cast<float>(127 * (t + 1)));
    const GuardedBuffer w(bytes), y(std::vector<std::byte>(m * n * sizeof(float), std::byte{0xFF}));

    EXPECT_TRUE(
        succeeded(matmul<Format::Q4_0>(on, {x.data(), m, k}, {Format::Q4_0, w.bytes(), n, k},
                                       {y.floats(), m, n}, {Activations::int8})));
    std::size_t wrong = 0;
    for (std::size_t t = 0; t < m; ++t) {
      for (std::size_t r = 0; r < n; ++r)
        wrong +=
            !is_right(y.floats()[t * n + r], static_cast<float>(127 * (t + 1) * (r % 7 + 1) * k));
    }
    EXPECT_EQ(wrong, 0U) << m << " x " << n << " on " << on.threads() << " threads";
  }
};

TEST_P(KnownAnswers, Basics) {
  const auto row = row_of<Format::Q4_0>(1, 0x99, {0x4000});
  const std::vector<float> x(32, 1.0F);
  float y = 0;
  ASSERT_OK(matmul<Format::Q4_0>(context(), {x.data(), 1, 32}, {Format::Q4_0, row, 1, 32},
                                 {&y, 1, 1}, {Activations::f32}));
  EXPECT_EQ(y, 64.0F);
}

TEST_P(KnownAnswers, TheOrderAndTrailerOfI2S) {
  std::vector<std::byte> tensor(32 + 32, std::byte{0x55});
  tensor[0] = std::byte{0x65};
  detail::write(&tensor[32], 0.5F);
  std::vector<float> x(128);
  x[32] = 127;
  for (const Activations activations : {Activations::int8, Activations::f32}) {
    float y = 0;
    ASSERT_OK(matmul<Format::I2_S>(context(), {x.data(), 1, 128}, {Format::I2_S, tensor, 1, 128},
                                   {&y, 1, 1}, {activations}));
    EXPECT_FLOAT_EQ(y, 63.5F);
  }
}

// Q8_0 weights of 0, 1, 1, ... meet 2032, 7, 7, ..., whose sevens plain rounding makes zeros.
TEST_P(KnownAnswers, AHugeActivationLeavesItsNeighbours) {
  auto row = row_of<Format::Q8_0>(1, 1, {half_one});
  row[2] = std::byte{0};
  std::vector<float> x(32, 7.0F);
  x[0] = 2032;
  float y = 0;
  ASSERT_OK(
      matmul<Format::Q8_0>(context(), {x.data(), 1, 32}, {Format::Q8_0, row, 1, 32}, {&y, 1, 1}));
  EXPECT_FLOAT_EQ(y, 217.0F);
}

TEST_P(KnownAnswers, TheSideScaleOfNVFP4) {
  const auto row = row_of<Format::NVFP4>(1, 0x22, {0x3838, 0x3838});
  const std::vector<float> x(64, 127.0F);
  for (const Activations activations : {Activations::int8, Activations::f32}) {
    float y = 0;
    ASSERT_OK(matmul<Format::NVFP4>(context(), {x.data(), 1, 64},
                                    {Format::NVFP4, row, 1, 64, 0, 0.25F}, {&y, 1, 1},
                                    {activations}));
    EXPECT_FLOAT_EQ(y, 2032.0F);
  }
}

TEST_P(KnownAnswers, SixteenBitSaturation) {
  expect<Format::IQ4_NL>(row_of<Format::IQ4_NL>(1, 0xFF, {half_one}), 127, 459232);
}

TEST_P(KnownAnswers, LongSixteenBitSums) {
  expect<Format::TQ2_0>(row_of<Format::TQ2_0>(16, 0xAA, {half_one}, 64), 127, 520192);
  expect<Format::TQ2_0>(row_of<Format::TQ2_0>(16, 0xFF, {half_one}, 64), 127, 2 * 520192);
}

TEST_P(KnownAnswers, NegatingMinus128) {
  expect<Format::Q8_0>(row_of<Format::Q8_0>(1, 0x80, {half_one}), -127, 520192);
}

TEST_P(KnownAnswers, BlockSumBeyondAHalf) {
  expect<Format::Q4_1>(row_of<Format::Q4_1>(1, 0, {half_one, half_one}), 4064, 130048);
}

TEST_P(KnownAnswers, SubnormalScale) {
  const auto row = row_of<Format::Q8_0>(1, 64, {0x0001});
  expect<Format::Q8_0>(row, 127, 127.0F / 8192);
  const FlushToZero flushing;
  expect<Format::Q8_0>(row, 127, 127.0F / 8192);
}

TEST_P(KnownAnswers, NothingIsReadPastTheEnd) {
  expect<Format::Q4_0>(row_of<Format::Q4_0>(9, 0x99, {half_one}), 127, 36576);
}

TEST_P(KnownAnswers, EmptyBlocks) {
  for (const float value : {0.0F, -0.0F, 1e-38F}) {
    std::vector<std::byte> empty(18);
    ASSERT_OK(quantize({std::vector<float>(32, value).data(), 1, 32}, Format::Q4_0, empty));
    expect<Format::Q4_0>(empty, 127, 0);
    for (const float y : results<Format::Q4_0>(row_of<Format::Q4_0>(1, 0x99, {half_one}), value)) {
      EXPECT_LE(detail::magnitude_bits(y),
                detail::magnitude_bits(value) == 0 ? 0 : detail::magnitude_bits(33e-38F));
    }
  }
}

TEST_P(KnownAnswers, RaggedEdges) {
  for (const std::size_t m : {1U, 17U, 33U}) {
    for (const std::size_t n : {1U, 7U, 9U, 17U}) expect_every_output(context(), m, n, 288);
  }
  expect_every_output(context(), 1, 151669, 32);
}

TEST_P(KnownAnswers, ThreadEdges) {
  for (const unsigned threads : {1U, 2U, 3U, 5U, 16U, 17U, 65U}) {
    auto on = Context::create({threads, GetParam()});
    ASSERT_OK(on.status());
    for (const std::size_t n : {16U, 72U}) expect_every_output(*on, 3, n, 8192);
  }
}

TEST_P(KnownAnswers, KAgainstTheBlock) {
  const std::vector<std::byte> bytes(1000);
  const std::vector<float> x(288);
  float y = 0;
  EXPECT_EQ(matmul<Format::Q4_K>(context(), {x.data(), 1, 288}, {Format::Q4_K, bytes, 1, 288},
                                 {&y, 1, 1}, {Activations::automatic})
                .message(),
            "Q4_K needs K to be a multiple of 256, got 288");
}

INSTANTIATE_TEST_SUITE_P(All, KnownAnswers, all_isas(), testing::PrintToStringParamName());

}  // namespace
}  // namespace bitmill::support::known_answers_test
