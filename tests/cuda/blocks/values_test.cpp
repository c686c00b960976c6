// Inputs that have broken other libraries, and values at the ends of the range.
#include <cuda_runtime.h>

#include <limits>

#include "cuda/blocks/checks.hpp"

namespace bitmill::support {
namespace {

constexpr std::uint16_t half_one = 0x3C00;

class BlockValues : public OnGpu {
 protected:
  /// One row of `blocks` equal blocks: `fill` in every byte, then `halves` from byte `at`.
  Matrix row_of(Format format, std::size_t blocks, int fill, std::vector<std::uint16_t> halves,
                std::size_t at = 0) const {
    const FormatInfo info = *format_info(format);
    std::vector<std::byte> bytes(blocks * info.block_bytes, static_cast<std::byte>(fill));
    for (std::size_t block = 0; block < blocks; ++block)
      std::memcpy(&bytes[block * info.block_bytes + at], halves.data(), 2 * halves.size());
    return {device(), bytes, {format, {}, 1, blocks * info.block_weights}};
  }

  /// With activations that are all `value`, on each kind of kernel.
  static void expect(const Matrix& w, float value, float answer,
                     const std::vector<Call>& calls = {{}, int8_call, exact_call}) {
    for (const Call& call : calls) {
      for (const std::size_t m : {1U, 5U, 17U}) {
        const std::vector<float> x(m * w.view().cols, value);
        EXPECT_EQ(multiply(w.uploaded(), x, m, call), std::vector(m, answer))
            << name(w.view().format) << ", " << name(call.options.activations);
      }
    }
  }
};

TEST_P(BlockValues, KnownAnswers) {
  expect(row_of(Format::IQ4_NL, 1, 0xFF, {half_one}), 127, 459232);
  expect(row_of(Format::TQ2_0, 16, 0xAA, {half_one}, 64), 127, 520192);
  expect(row_of(Format::Q8_0, 1, 0x80, {half_one}), -127, 520192);
  expect(row_of(Format::Q4_1, 1, 0, {half_one, half_one}), 4064, 130048);
  expect(row_of(Format::Q8_0, 1, 64, {0x0001}), 127, 127.0F / 8192);
  expect(row_of(Format::Q4_0, 9, 0x99, {half_one}), 127, 36576);
  const Matrix twos = row_of(Format::Q4_0, 1, 0x99, {0x4000});
  EXPECT_EQ(multiply(twos.uploaded(), std::vector(32, 1.0F), 1, exact_call), std::vector{64.0F});
}

TEST_P(BlockValues, TheLargestSumsOfABlock) {
  const Matrix bytes = row_of(Format::Q8_K, 1, 0x80, {0, 0x3F80});  // a float scale of 1
  expect(bytes, 127, -128 * 127 * 256);
  expect(bytes, -127, 128 * 127 * 256);
  const Matrix minimums = row_of(Format::Q4_K, 1, 0xFF, {0, half_one});
  expect(minimums, 127, -63 * 127 * 256);
  expect(minimums, -127, 63 * 127 * 256);
}

TEST_P(BlockValues, TheSideScaleOfNVFP4) {
  std::vector<std::byte> ones(36, std::byte{0x22});
  std::fill_n(ones.begin(), 4, std::byte{0x38});
  expect({device(),
          ones,
          {.format = Format::NVFP4, .bytes = {}, .rows = 1, .cols = 64, .scale = 0.25F}},
         127, 2032);
}

TEST_P(BlockValues, TheOrderAndTrailerOfI2S) {
  std::vector<std::byte> tensor(32 + 32, std::byte{0x55});
  tensor[0] = std::byte{0x65};
  detail::write(&tensor[32], 0.5F);
  const Matrix w(device(), tensor, {Format::I2_S, {}, 1, 128});
  std::vector<float> x(128);
  x[32] = 127;
  for (const Call& call : {Call{}, int8_call, exact_call})
    EXPECT_EQ(multiply(w.uploaded(), x, 1, call), std::vector{63.5F});
}

TEST_P(BlockValues, EmptyBlocks) {
  for (const float value : {0.0F, -0.0F, 1e-38F}) {
    std::vector<std::byte> empty(18);
    ASSERT_OK(quantize({std::vector(32, value).data(), 1, 32}, Format::Q4_0, empty));
    expect({device(), empty, {Format::Q4_0, {}, 1, 32}}, 127, 0);
    expect(row_of(Format::Q4_0, 1, 0x99, {half_one}), value, 0, {int8_call, exact_call});
  }
  for (const float value : {0.0F, -0.0F, 0x1p-127F})
    expect(row_of(Format::Q4_0, 1, 0x99, {half_one}), value, 32 * value, {Call{}});
}

TEST_P(BlockValues, UnroundedActivationsKeepEveryBit) {
  // Row n picks activation n. Each is within a factor of 8 of its block's largest.
  std::vector<std::byte> identity(32 * 34);
  for (std::size_t n = 0; n < 32; ++n) {
    detail::write(&identity[34 * n], half_one);
    identity[34 * n + 2 + n] = std::byte{1};
  }
  const Matrix w(device(), identity, {Format::Q8_0, {}, 32, 32});
  for (const float largest : {1.0F, 127.0F, std::nextafter(127.0F, 128.0F), 1e-20F, 3e38F}) {
    std::vector<float> x = random_floats(3 * 32, 4);
    for (float& value : x) value = std::copysign(largest / (1 + std::abs(value)), value);
    x[5] = x[32] = x[95] = largest;
    EXPECT_EQ(multiply(w.uploaded(), x, 3, exact_call), x);
    x.resize(32);
    EXPECT_EQ(multiply(w.uploaded(), x, 1, exact_call), x);
  }
}

TEST_P(BlockValues, ANonFiniteActivationSpoilsOnlyItsRow) {
  constexpr std::size_t n = 9;
  constexpr std::size_t k = 512;
  using Limits = std::numeric_limits<float>;
  for (const Format format : {Format::Q4_0, Format::Q4_K}) {
    const Matrix w(device(), format, n, k);
    for (const auto& [m, call] : {std::pair{3U, Call{}},
                                  {19U, {}},
                                  {257U, {}},
                                  {3U, int8_call},
                                  {19U, int8_call},
                                  {257U, int8_call},
                                  {3U, exact_call}}) {
      std::vector<float> x = random_floats(m * k, 5);
      const std::vector<float> clean = multiply(w.uploaded(), x, m, call);
      for (const float bad : {Limits::quiet_NaN(), -Limits::infinity()}) {
        x[k + 301] = bad;
        const std::vector<float> y = multiply(w.uploaded(), x, m, call);
        for (std::size_t i = 0; i < y.size(); ++i)
          ASSERT_TRUE(i / n == 1 ? !std::isfinite(y[i]) : y[i] == clean[i]) << m << ", " << i;
      }
    }
  }
}

TEST_P(BlockValues, Refusals) {
  const std::vector<std::byte> bytes(1000);
  EXPECT_TRUE(refused(cuda::Weights::upload(device(), {Format::Q4_K, bytes, 1, 288}).status(),
                      {"288", "256"}));
  const Matrix w(device(), Format::Q4_0, 1, 32);
  EXPECT_TRUE(refused(cuda::plan(w.uploaded(), 1, {}, {Activations::ternary}).status(),
                      {"TernaryWeights"}, StatusCode::unsupported));
}

INSTANTIATE_TEST_SUITE_P(, BlockValues, sms({gpu::Sm::sm75, gpu::Sm::sm90a}), sm_name);

}  // namespace
}  // namespace bitmill::support
