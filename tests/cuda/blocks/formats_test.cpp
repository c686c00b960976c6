// Every block format in the registry, and a few of them on every SM.
#include <numeric>
#include <set>

#include "cuda/blocks/checks.hpp"

namespace bitmill::support {
namespace {

std::vector<FormatInfo> block_formats() {
  std::vector<FormatInfo> list;
  for (const FormatInfo& info : formats()) {
    if (!detail::is_dense(info.format)) list.push_back(info);
  }
  return list;
}

class BlockFormat : public WithGpu, public testing::WithParamInterface<FormatInfo> {
 protected:
  void SetUp() override { start(hopper_or_older()); }

  /// Code for SM 75 cannot follow the plans of a later one.
  static gpu::Sm hopper_or_older() {
#ifndef BITMILL_EMULATED
    const auto real = cuda::Device::open();
    if (real.ok() && real->target().sm == gpu::Sm::sm75) return gpu::Sm::sm75;
#endif
    return gpu::Sm::sm90a;
  }

  /// It ends within a panel, within a warp's rows and, for short blocks, within a unit. Its rows
  /// have gaps of an odd size, and it has a scale.
  Matrix ragged() const {
    const FormatInfo& info = GetParam();
    const std::size_t n = 43;
    const std::size_t k = 512 + info.block_weights;
    const std::size_t length = *row_bytes(info.format, k);
    const std::vector<std::byte> rows = random_weights(info.format, n, k, 1);
    std::vector<std::byte> bytes(n * (length + 3) - 3, std::byte{0xFF});
    for (std::size_t row = 0; row < n; ++row)
      std::memcpy(&bytes[row * (length + 3)], &rows[row * length], length);
    return {device(), bytes, {info.format, {}, n, k, length + 3, -0.3F}};
  }
};

TEST_P(BlockFormat, DequantizesToTheBitsOfTheCpu) {
  const Matrix w = ragged();
  for (const std::size_t misalign : {0U, 1U})
    EXPECT_TRUE(same_bits(dequantized(w.uploaded(), misalign), w.values()));
}

TEST_P(BlockFormat, DequantizesToTheValuesOfItsOracle) {
  const FormatInfo& info = GetParam();
  const auto values = read_vector<float>(info.name, ".values");
  const Matrix w(device(), read_vector<std::byte>(info.name, ".blocks"),
                 {info.format, {}, values.size() / info.block_weights, info.block_weights});
  EXPECT_TRUE(same_bits(dequantized(w.uploaded()), values));
}

TEST_P(BlockFormat, MultipliesRoundedActivations) {
  const Matrix w = ragged();
  for (const std::size_t m : {1U, 2U, 3U, 4U, 5U, 16U, 35U}) {
    const std::string_view rounding = m <= 4 ? kernel::dp4a : kernel::mma;
    EXPECT_EQ(w.plan(m, int8_call).kernel, GetParam().rounds_x ? rounding : w.plan(m).kernel);
    EXPECT_TRUE(w.multiplies(m, int8_call));
  }
}

TEST_P(BlockFormat, MultipliesHalvesOnEveryKernel) {
  const Matrix w = ragged();
  EXPECT_TRUE(w.multiplies(1));
  for (const gpu::Sm sm : {gpu::Sm::sm80, gpu::Sm::sm90a}) {
    const auto target = detail::posing_as(device().target(), sm).value_or(device().target());
    std::set<std::pair<std::string_view, unsigned>> seen;
    for (const std::size_t m : {7U, 19U, 35U, 67U, 131U}) {
      for (const gpu::Plan& plan : w.every_half_plan(target, m)) {
        if (seen.emplace(plan.kernel, plan.tile.tile_m).second) {
          EXPECT_TRUE(w.multiplies(m, {.forced = &plan})) << plan.kernel << ' ' << plan.tile.tile_m;
        }
      }
    }
    EXPECT_EQ(seen.size(), target.wgmma ? 7U : 4U);
  }
}

TEST_P(BlockFormat, MultipliesUnroundedActivations) {
  const Matrix w = ragged();
  if (!GetParam().rounds_x) {
    const auto plan = cuda::plan(w.uploaded(), 1, gpu::Element::f32, exact_call.options);
    EXPECT_TRUE(refused(plan.status(), {"as halves"}, StatusCode::unsupported));
    return;
  }
  for (const std::size_t m : {1U, 3U, 9U}) EXPECT_TRUE(w.multiplies(m, exact_call));
}

// On these states the CPU's default leaves 1.0% in blocks of 256 and 0.6% in blocks of 32.
TEST_P(BlockFormat, KeepsItsErrorOnTheStatesOfRealModels) {
  constexpr std::size_t m = 8, n = 16, k = 1536;
  const Matrix w(device(), GetParam().format, n, k);
  const std::vector<float> values = w.values();
  for (const char* model : {"gpt2", "smollm2"}) {
    const std::vector<float> x = recorded_states(BITMILL_TEST_DATA, model, m * k);
    const std::vector<float> y = multiply(w.uploaded(), x, m);
    for (std::size_t token = 0; token < m; ++token) {
      double lost = 0, size = 0;
      for (std::size_t row = 0; row < n; ++row) {
        const double exact =
            std::inner_product(&x[token * k], &x[token * k] + k, &values[row * k], 0.0);
        lost += std::pow(y[token * n + row] - exact, 2);
        size += exact * exact;
      }
      EXPECT_LT(std::sqrt(lost / size), 0.002) << model << ", token " << token;
    }
  }
}

TEST_P(BlockFormat, TakesTheBytesOfTheFileAndAFloatARow) {
  const Matrix w(device(), GetParam().format, 16, 1024);
  EXPECT_EQ(w.uploaded().memory_bytes(), w.view().bytes.size() + 16 * sizeof(float));
}

INSTANTIATE_TEST_SUITE_P(, BlockFormat, testing::ValuesIn(block_formats()),
                         testing::PrintToStringParamName());

using BlocksOnEverySm = OnGpu;

TEST_P(BlocksOnEverySm, Multiply) {
  for (const Format format : some_formats) {
    const Matrix w(device(), format, 37, 768);
    EXPECT_TRUE(same_bits(dequantized(w.uploaded()), w.values())) << name(format);
    for (const std::size_t m : {1U, 4U, 9U, 20U}) {
      EXPECT_TRUE(w.multiplies(m));
      EXPECT_TRUE(w.multiplies(m, int8_call));
    }
  }
}

TEST_P(BlocksOnEverySm, MultiplyManyTokens) {
  const bool decodes = detail::decode_above(GetParam()) < 259;
  for (const Format format : {Format::Q4_K, Format::Q2_0}) {
    const Matrix w(device(), format, 37, 256 + format_info(format)->block_weights);
    EXPECT_EQ(w.plan(259, int8_call).kernel, decodes ? kernel::decoded : kernel::mma);
    EXPECT_TRUE(w.multiplies(259, int8_call));
    EXPECT_TRUE(w.multiplies(259));
  }
}

INSTANTIATE_TEST_SUITE_P(, BlocksOnEverySm, every_sm(), sm_name);

}  // namespace
}  // namespace bitmill::support
