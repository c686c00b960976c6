// What the makers' packages wrote, against what they decode. See tools/make_checkpoints.py.
#include <cmath>

#include "bitmill/bitmill.hpp"
#include "checkpoint/fixture.hpp"
#include "support/compiled_formats.hpp"
#include "support/random_data.hpp"

namespace bitmill::test::makers_test {
namespace {

struct Case {
  const char* name;
  Format format;
  /// Whether the maker's last operation is rounded at another point. Otherwise the values are
  /// equal.
  bool rounded = false;
  bool small = true;  ///< Whether the blocks are within a tenth of the file's size.
};

void PrintTo(const Case& c, std::ostream* out) { *out << c.name; }

using enum Format;
constexpr Case cases[] = {{"gptq_2", A2_64},
                          {"gptq_3", A3_128},
                          {"gptq_3_row", A3_32},
                          {"gptq_4", Q4_0},
                          {"gptq_4_order", A4_64},
                          {"gptq_8", A8_32},
                          {"awq", A4_64},
                          {"packed_3", A3_64},
                          {"packed_4", A4_128},
                          {"packed_4_zeros", A4_32},
                          {"packed_4_ragged", F32, false, false},
                          {"packed_8", Q8_0},
                          {"int8_channel", A8_64},
                          {"int8_tensor", A8_64},
                          {"int8_wide_scales", A8_F32, true},
                          {"float_tensor", F8_E4M3},
                          {"float_channel", F8_64},
                          {"float_block", F8_64},
                          {"nvfp4", NVFP4, true},
                          {"nvfp4_ragged", F32, true, false},
                          {"mxfp4", MXFP4},
                          {"modelopt", NVFP4, true},
                          {"fp8", F8_64},
                          {"fp8_e8m0", F8_64},
                          {"gpt_oss", MXFP4},
                          {"mlx_2", A2_128},
                          {"mlx_3", A3_32},
                          {"mlx_4", A4_64},
                          {"mlx_5", A5_64},
                          {"mlx_6", A6_64},
                          {"mlx_8", A8_64},
                          {"mlx_wide_scales", A8_F32, true, false},
                          {"mlx_experts", A4_32},
                          {"mlx_mxfp4", MXFP4},
                          {"nf4", NF4},
                          {"nf4_nested", NF4},
                          {"nf4_ragged", F32, false, false},
                          {"bitnet", I2_S, true},
                          {"bitnet_auto", I2_S}};

class Makers : public testing::TestWithParam<Case> {
 protected:
  Checkpoint checkpoint = Checkpoint::open(case_folder(GetParam().name)).value();
  CheckpointTensor tensor = checkpoint.tensors()[0];
  std::vector<float> expected = makers_values(GetParam().name);
};

TEST_P(Makers, ValuesAreThoseOfTheMaker) {
  ASSERT_EQ(checkpoint.tensors().size(), 1U);
  ASSERT_TRUE(tensor.supported && tensor.quantized);
  ASSERT_EQ(tensor.experts * tensor.rows * tensor.cols, expected.size());
  float largest = 0;
  for (const float value : expected) largest = std::max(largest, std::abs(value));

  auto next = expected.begin();
  for (std::size_t expert = 0; expert < tensor.experts; ++expert) {
    const auto w = checkpoint.weights(tensor.name, expert);
    ASSERT_TRUE(succeeds(w));
    EXPECT_EQ(name(w->format), name(GetParam().format));
    for (const float value : values_of(*w))
      ASSERT_NEAR(value, *next++, GetParam().rounded ? largest * 0x1p-22 : 0)
          << next - expected.begin();
  }
}

TEST_P(Makers, BlocksTakeLittleMoreThanTheFile) {
  const WeightsView w = *checkpoint.stacked_weights(tensor.name);
  const std::size_t bytes = w.bytes.size() + w.transform.columns.size_bytes();
  EXPECT_EQ(bytes <= tensor.file_bytes * 11 / 10, GetParam().small)
      << bytes << " for " << tensor.file_bytes;
}

TEST_P(Makers, ProductsHaveTheSameBitsAloneAndPacked) {
  const WeightsView w = *checkpoint.stacked_weights(tensor.name);
  if (!support::is_compiled(w.format)) GTEST_SKIP() << "this build has no " << name(w.format);
  constexpr std::size_t m = 19;
  auto context = Context::create({.threads = 2}).value();
  const std::vector<float> x = support::random_floats(m * w.cols, 1);
  std::vector<float> y(m * w.rows), alone(y.size());
  ASSERT_OK(matmul(context, {x.data(), m, w.cols}, pack(w).value(), {y.data(), m, w.rows}));
  double lost = 0, size = 0;
  for (std::size_t token = 0; token < m; ++token) {
    ASSERT_OK(
        matmul(context, {&x[token * w.cols], 1, w.cols}, w, {&alone[token * w.rows], 1, w.rows}));
    for (std::size_t row = 0; row < w.rows; ++row) {
      double exact = 0;
      for (std::size_t k = 0; k < w.cols; ++k)
        exact += double{x[token * w.cols + k]} * expected[row * w.cols + k];
      lost += std::pow(y[token * w.rows + row] - exact, 2);
      size += exact * exact;
    }
  }
  EXPECT_EQ(y, alone);
  EXPECT_LT(std::sqrt(lost / size), format_info(w.format)->rounds_x ? 0.01 : 1e-6);
}

INSTANTIATE_TEST_SUITE_P(, Makers, testing::ValuesIn(cases), testing::PrintToStringParamName());

TEST(BitNet, BecomesTernaryWeightsWithoutLoss) {
  const auto checkpoint = Checkpoint::open(case_folder("bitnet_auto"));
  const auto trits = TernaryWeights::from_weights(*checkpoint->weights("layer.weight"));
  ASSERT_TRUE(succeeds(trits));
  std::vector<float> values(trits->rows() * trits->cols());
  ASSERT_OK(trits->dequantize({values.data(), trits->rows(), trits->cols()}));
  EXPECT_EQ(values, makers_values("bitnet_auto"));
}

}  // namespace
}  // namespace bitmill::test::makers_test
