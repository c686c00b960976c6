// The scale that an NVFP4 tensor keeps in another tensor.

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
    writer.tensor("up.weight", format, {64, 8, 2}, 16 * *row_bytes(format, 64));
    if (!scales.empty()) {
      writer.tensor("up.scale", scale_format, {scales.size()}, 0);
      for (const float scale : scales) writer.tensors.back().data += encode(scale);
    }
    return open(writer);
  }
};

TEST_F(GgufSideScale, IsOneForAllExpertsOrOneForEach) {
  const auto shared = model(Format::NVFP4, {0.25F});
  const auto each = model(Format::NVFP4, {0.5F, 3.0F});
  ASSERT_TRUE(succeeds(shared) && succeeds(each));
  EXPECT_EQ(shared->weights("up.weight", 1)->scale, 0.25F);
  EXPECT_EQ(each->weights("up.weight", 0)->scale, 0.5F);
  EXPECT_EQ(each->weights("up.weight", 1)->scale, 3.0F);
}

TEST_F(GgufSideScale, IsOptionalAndOnlyForNvfp4) {
  EXPECT_EQ(model(Format::NVFP4, {})->weights("up.weight")->scale, 1.0F);
  EXPECT_EQ(model(Format::MXFP4, {0.25F})->weights("up.weight")->scale, 1.0F);
}

TEST_F(GgufSideScale, MustBeTheSameForExpertsToBeStacked) {
  const auto same = model(Format::NVFP4, {0.5F, 0.5F});
  const auto stack = same->stacked_weights("up.weight");
  ASSERT_TRUE(succeeds(stack));
  const auto second = same->weights("up.weight", 1);
  EXPECT_EQ(stack->rows, 16U);
  EXPECT_EQ(stack->scale, 0.5F);
  EXPECT_EQ(stack->bytes.size(), 2 * second->bytes.size());
  EXPECT_EQ(&stack->bytes.back(), &second->bytes.back());
  EXPECT_TRUE(fails(same->stacked_weights("down.weight"), StatusCode::not_found, {"down.weight"}));
  EXPECT_TRUE(fails(model(Format::NVFP4, {0.5F, 3.0F})->stacked_weights("up.weight"),
                    StatusCode::unsupported, {"up.weight", "one by one"}));
}

TEST_F(GgufSideScale, IsNotSoughtForEachOfCountlessEmptyExperts) {
  GgufWriter writer;
  writer.tensor("up.weight", Format::NVFP4, {64, 0, std::uint64_t{1} << 50}, 0);
  EXPECT_TRUE(succeeds(open(writer)->stacked_weights("up.weight")));
  writer.tensor("up.scale", Format::F32, {1}, 0).tensors.back().data = encode(0.5F);
  EXPECT_EQ(open(writer)->stacked_weights("up.weight")->scale, 0.5F);
}

TEST_F(GgufSideScale, IsNeverGuessed) {
  EXPECT_TRUE(fails(model(Format::NVFP4, {1, 2, 3})->weights("up.weight"), StatusCode::unsupported,
                    {"up.scale", "1 or 2", "is 3"}));
  EXPECT_TRUE(fails(model(Format::NVFP4, {1}, Format{26})->weights("up.weight"),
                    StatusCode::unsupported, {"up.scale", "type id 26"}));
  const auto infinite = model(Format::NVFP4, {1, INFINITY})->weights("up.weight", 1);
  EXPECT_NE(infinite.status().message().find("'up.scale' is not finite"), std::string::npos);
}

}  // namespace
}  // namespace bitmill::test::side_scale_test
