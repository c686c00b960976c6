// The scale that a tensor keeps in another tensor.

#include <cmath>
#include <vector>

#include "fixture.hpp"

namespace bitmill::test::side_scale_test {
namespace {

struct GgufSideScale : GgufTest {
  /// Two experts in "up.weight", and "up.scale" if there are `scales`.
  Result<GgufFile> model(Format format, const std::vector<float>& scales,
                         Format scale_format = Format::F32) {
    GgufWriter writer;
    writer.tensor("up.weight", format, {256, 8, 2}, 16 * *row_bytes(format, 256));
    if (!scales.empty()) {
      writer.tensor("up.scale", scale_format, {scales.size()}, 0);
      for (const float scale : scales) writer.tensors.back().data += encode(scale);
    }
    return open(writer);
  }
};

TEST_F(GgufSideScale, IsOneForAllExpertsOrOneForEachInEveryFormat) {
  for (const FormatInfo& info : gguf_formats()) {
    if (info.format == Format::I2_S) continue;  // it has a trailer, and the next test
    SCOPED_TRACE(info.name);
    const auto none = model(info.format, {});
    const auto shared = model(info.format, {0.25F});
    const auto each = model(info.format, {0.5F, 3.0F});
    ASSERT_TRUE(succeeds(none) && succeeds(shared) && succeeds(each));
    EXPECT_EQ(none->weights("up.weight")->scale, 1.0F);
    EXPECT_EQ(shared->weights("up.weight", 1)->scale, 0.25F);
    EXPECT_EQ(shared->stacked_weights("up.weight")->scale, 0.25F);
    EXPECT_EQ(each->weights("up.weight", 0)->scale, 0.5F);
    EXPECT_EQ(each->weights("up.weight", 1)->scale, 3.0F);
  }
}

TEST_F(GgufSideScale, MultipliesTheTrailerOfI2S) {
  GgufWriter writer;
  writer.tensor("a.weight", Format::I2_S, {128, 8}, 256 + 32)
      .tensor("a.scale", Format::F32, {1}, 0);
  writer.tensors[0].data.replace(256, 4, encode(3.0F));
  writer.tensors[1].data = encode(0.25F);
  const auto file = open(writer);
  ASSERT_TRUE(succeeds(file));
  EXPECT_EQ(file->weights("a.weight")->scale, 0.75F);
}

TEST_F(GgufSideScale, IsNotATensorOfAnotherSize) {
  const auto router = model(Format::F32, std::vector<float>(256, 0.25F));
  ASSERT_TRUE(succeeds(router));
  EXPECT_EQ(router->weights("up.weight")->scale, 1.0F);
  EXPECT_EQ(router->stacked_weights("up.weight")->scale, 1.0F);
}

TEST_F(GgufSideScale, StaysWithEachExpertOfAStack) {
  const auto same = model(Format::NVFP4, {0.5F, 0.5F});
  const auto stack = same->stacked_weights("up.weight");
  ASSERT_TRUE(succeeds(stack));
  const auto second = same->weights("up.weight", 1);
  EXPECT_EQ(stack->rows, 16U);
  EXPECT_EQ(stack->scale, 0.5F);
  EXPECT_TRUE(stack->expert_scales.empty());
  EXPECT_EQ(stack->bytes.size(), 2 * second->bytes.size());
  EXPECT_EQ(&stack->bytes.back(), &second->bytes.back());
  EXPECT_TRUE(fails(same->stacked_weights("down.weight"), StatusCode::not_found, {"down.weight"}));
  const auto each = model(Format::Q4_K, {0.5F, 3.0F});
  const auto scaled = each->stacked_weights("up.weight");
  ASSERT_TRUE(succeeds(scaled));
  EXPECT_EQ(scaled->scale, 1.0F);
  EXPECT_EQ(std::vector(scaled->expert_scales.begin(), scaled->expert_scales.end()),
            (std::vector{0.5F, 3.0F}));
}

TEST_F(GgufSideScale, IsNotSoughtForEachOfCountlessEmptyExperts) {
  GgufWriter writer;
  writer.tensor("up.weight", Format::NVFP4, {64, 0, std::uint64_t{1} << 50}, 0);
  const auto plain = open(writer);
  EXPECT_TRUE(succeeds(plain->stacked_weights("up.weight")));
  writer.tensor("up.scale", Format::F32, {1}, 0).tensors.back().data = encode(0.5F);
  const auto scaled = open(writer);
  EXPECT_EQ(scaled->stacked_weights("up.weight")->scale, 0.5F);
}

TEST_F(GgufSideScale, IsNeverGuessed) {
  const auto too_many = model(Format::NVFP4, {1, 2, 3});
  EXPECT_TRUE(fails(too_many->weights("up.weight"), StatusCode::unsupported,
                    {"up.scale", "1 or 2", "is 3"}));
  for (const Format format : {Format::NVFP4, Format::Q8_0}) {
    const auto integer = model(format, {1}, Format{26});
    EXPECT_TRUE(
        fails(integer->weights("up.weight"), StatusCode::unsupported, {"up.scale", "type id 26"}));
    const auto infinite = model(format, {1, INFINITY});
    EXPECT_TRUE(fails(infinite->weights("up.weight", 1), StatusCode::invalid_file,
                      {"'up.scale' is not finite"}));
  }
}

}  // namespace
}  // namespace bitmill::test::side_scale_test
