// The half-precision kernels, which are the default: their pipelines, and the range of a half.
#include <algorithm>
#include <set>

#include "cuda/blocks/checks.hpp"

namespace bitmill::support {
namespace {

using detail::gpu_halves::Variant;
using gpu::Sm;

/// One M for the fused kernel, and two for tiled ones.
constexpr std::array batches{1U, 9U, 70U};

class Halves : public OnGpu {
 protected:
  std::size_t multiprocessors() const override { return 2; }

  Matrix quantized(Format format, const std::vector<float>& w, std::size_t k) const {
    std::vector<std::byte> bytes(w.size() / k * *row_bytes(format, k));
    EXPECT_TRUE(succeeded(quantize({w.data(), w.size() / k, k}, format, bytes)));
    return {device(), bytes, {format, {}, w.size() / k, k}};
  }

  static testing::AssertionResult is_right(const Matrix& w, const std::vector<float>& x) {
    const std::size_t k = w.view().cols;
    return is_product(multiply(w.uploaded(), x, x.size() / k), x, w.values(), k, half_tolerance);
  }
};

TEST_P(Halves, AreRightInEveryPlanThatIsWeighed) {
  // Two multiprocessors take several tiles in turn, even on a card. K ends within its last step.
  gpu::Target small = device().target();
  small.multiprocessors = 2;
  std::set<unsigned> slabs;
  bool splits = false;
  bool turns = false;
  for (const auto& [m, n] : {std::pair{3U, 27U}, {11U, 27U}, {11U, 150U}, {70U, 70U}}) {
    const Matrix w(device(), Format::Q4_0, n, 1568);
    for (const gpu::Plan& plan : w.every_half_plan(small, m)) {
      EXPECT_TRUE(w.multiplies(m, {.forced = &plan})) << plan.kernel << ' ' << plan.variant;
      slabs.insert(Variant::of(plan).slabs);
      splits |= plan.grid.y > 1;
      turns |= plan.grid.x < plan.tile.tiles(m, n);
    }
  }
  EXPECT_EQ(slabs, (std::set{1U, 2U, 3U}));
  EXPECT_TRUE(splits && turns);
}

TEST_P(Halves, KeepTheNeighboursOfAHugeActivation) {
  std::vector<float> w(2 * 256);
  std::fill_n(&w[1], 255, 1.0F);
  w[256] = 0.5F;
  for (const Format format : {Format::Q4_0, Format::Q4_K, Format::Q6_K, Format::Q8_0}) {
    const Matrix weights = quantized(format, w, 256);
    for (const std::size_t m : batches) {
      std::vector<float> x(m * 256, 7.0F);
      for (std::size_t row = 0; row < m; ++row) x[256 * row] = 2032;
      const std::vector<float> y = multiply(weights.uploaded(), x, m);
      for (std::size_t i = 0; i < y.size(); ++i)
        ASSERT_NEAR(y[i], i % 2 == 0 ? 1785 : 1016, 5) << name(format) << ' ' << m;
    }
  }
}

TEST_P(Halves, TakeTokensOfAnyMagnitude) {
  constexpr std::array sizes{0x1p100F, 0x1p-100F, 0x1p17F, 0.0F, 1.0F};
  const Matrix w(device(), Format::Q4_K, 9, 256);
  for (const std::size_t m : {5U, 20U}) {
    std::vector<float> x = random_floats(m * 256, 2);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] *= sizes[i / 256 % sizes.size()];
    EXPECT_TRUE(is_right(w, x));
  }
}

TEST_P(Halves, TakeRowsOfAnyMagnitude) {
  constexpr std::size_t k = 256;
  for (const auto& [format, least, most] :
       {std::tuple{Format::MXFP4, -100, 100}, {Format::Q8_K, -100, 100}, {Format::Q4_K, -14, 14}}) {
    std::vector<float> w = random_floats(21 * k, 1);
    for (std::size_t i = 0; i < w.size(); ++i)
      w[i] = std::ldexp(w[i], least + (most - least) * static_cast<int>(i / k) / 20);
    for (const std::size_t m : batches)
      EXPECT_TRUE(is_right(quantized(format, w, k), random_floats(m * k, 2))) << name(format);
  }
}

TEST_P(Halves, KeepTheSmallBlocksOfARowWithALargeOne) {
  constexpr std::size_t k = 512;
  std::vector<float> w = random_floats(5 * k, 1);
  for (std::size_t row = 0; row < 5; ++row) w[row * k] = 4096;
  for (const Format format : {Format::Q4_0, Format::Q4_K, Format::Q8_0, Format::Q2_0}) {
    std::vector<float> x = random_floats(2 * k, 2);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] *= i % k < 256 ? 0.0F : 1.0F;
    EXPECT_TRUE(is_right(quantized(format, w, k), x)) << name(format);
  }
}

INSTANTIATE_TEST_SUITE_P(, Halves, sms({Sm::sm75, Sm::sm80, Sm::sm90a}), sm_name);

}  // namespace
}  // namespace bitmill::support
