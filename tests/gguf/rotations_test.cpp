// The transforms of X that the prism.hadamard.* keys describe.
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "bitmill/formats/dequantize.hpp"
#include "fixture.hpp"

namespace bitmill::test::rotations_test {
namespace {

struct GgufRotations : GgufTest {
  static std::string numbers(const std::vector<std::int32_t>& values) {
    std::vector<std::string> encoded;
    encoded.reserve(values.size());
    for (const std::int32_t value : values) encoded.push_back(encode(value));
    return encode_array(GgufType::i32, encoded);
  }

  /// One rotated row of F32, in runs of 4, with these signs.
  static GgufWriter model(const std::string& name, const std::vector<std::int32_t>& signs) {
    const auto text = [](const char* value) { return encode_string(value); };
    return GgufWriter()
        .tensor(name, Format::F32, {signs.size(), 1}, 4 * signs.size())
        .key("prism.hadamard.version", GgufType::u32, encode(1U))
        .key("prism.hadamard.block_size", GgufType::u32, encode(4U))
        .key("prism.hadamard.transform", GgufType::string,
             text("normalized-sylvester-walsh-hadamard"))
        .key("prism.hadamard.axis", GgufType::string, text("input-last-dimension"))
        .key("prism.hadamard.sign_mode", GgufType::string, text("explicit"))
        .key("prism.hadamard.sign_widths", GgufType::array,
             numbers({static_cast<std::int32_t>(signs.size())}))
        .key("prism.hadamard.sign_values", GgufType::array, numbers(signs))
        .key("prism.hadamard.weight_names", GgufType::array,
             encode_array(GgufType::string, {encode_string(name)}));
  }
};

// With these signs, mlx-lm turns 1, 2, 3, 4 into 3, 1, -4, 2.
TEST_F(GgufRotations, ComeWithTheWeights) {
  GgufWriter writer = model("w", {1, -1, 1, 1});
  writer.tensors[0].data = encode(3.0F) + encode(1.0F) + encode(-4.0F) + encode(2.0F);
  const auto file = open(writer);
  ASSERT_TRUE(succeeds(file));
  EXPECT_TRUE(file->warnings().empty());
  std::vector<float> row(4);
  ASSERT_TRUE(dequantize<Format::F32>(*file->weights("w"), {row.data(), 1, 4}).ok());
  EXPECT_EQ(row, (std::vector<float>{1, 2, 3, 4}));

  const auto left = open(writer, {.caller_applies_hadamard = true});
  EXPECT_TRUE(left->weights("w")->transform.empty());
}

TEST_F(GgufRotations, RegroupTheHeadsOfADeltaNet) {
  const auto file = open(model("blk.0.ssm_out.weight", {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1})
                             .key("prism.hadamard.gdn_v_grouped", GgufType::boolean, "\1")
                             .key("general.architecture", GgufType::string, encode_string("net"))
                             .key("net.ssm.time_step_rank", GgufType::u32, encode(6U))
                             .key("net.ssm.group_count", GgufType::u32, encode(2U)));
  ASSERT_TRUE(succeeds(file));
  const auto columns = file->weights("blk.0.ssm_out.weight")->transform.columns;
  EXPECT_EQ(std::vector(columns.begin(), columns.end()),
            (std::vector{0, 1, 4, 5, 8, 9, 2, 3, 6, 7, 10, ~11}));
}

TEST_F(GgufRotations, ThatDoNotFitAreRefused) {
  for (const GgufWriter& writer : {model("w", {1, 0, 1, 1}), model("w", {1, 1, 1, 1, 1, 1})}) {
    const auto file = open(writer);
    ASSERT_TRUE(succeeds(file));
    EXPECT_TRUE(fails(file->weights("w"), StatusCode::unsupported, {"Hadamard"}));
    EXPECT_EQ(file->warnings().size(), 1U);
  }
}

}  // namespace
}  // namespace bitmill::test::rotations_test
