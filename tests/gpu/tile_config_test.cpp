#include <gtest/gtest.h>

#include <bitmill/gpu/tile_config.hpp>

#include "support/test_helpers.hpp"

namespace bitmill::gpu::tile_config_test {
namespace {

using support::refused;

constexpr std::size_t large = 8192;

static_assert(Bf16::tile_config(Sm::sm90, large, large, large).tile_n == 256);

struct Row {
  std::vector<Sm> sms;
  std::size_t shared_bytes;
  TileConfig bf16;
  TileConfig tf32;
};

TEST(Tiles, ForLargeProblems) {
  using enum Sm;
  const TileConfig ampere_bf16{128, 128, 32, 64, 64, 4, true};
  const TileConfig ampere_tf32{128, 128, 16, 64, 64, 3, true};
  const std::vector<Row> rows{
      {{sm75}, 65'536, {64, 64, 16, 32, 32, 2, false}, {128, 64, 16, 32, 32, 2, false}},
      {{sm80, sm87}, 166'912, ampere_bf16, ampere_tf32},
      {{sm86, sm89}, 101'376, ampere_bf16, ampere_tf32},
      {{sm90, sm90a, sm100, sm103, sm110},
       232'448,
       {128, 256, 64, 64, 64, 4, true},
       {128, 128, 32, 64, 64, 4, true}},
      {{sm120, sm121}, 101'376, {128, 256, 32, 64, 64, 4, true}, {128, 128, 32, 64, 64, 3, true}}};
  for (const Row& row : rows) {
    for (const Sm sm : row.sms) {
      EXPECT_EQ(facts(sm).sm, sm);
      EXPECT_EQ(facts(sm).shared_bytes, row.shared_bytes) << name(sm);
      for (const std::size_t size : {std::size_t{2048}, large, max_cols}) {
        EXPECT_EQ(Bf16::tile_config(sm, size, size, size), row.bf16) << name(sm);
        EXPECT_EQ(Tf32::tile_config(sm, size, size, size), row.tf32) << name(sm);
      }
    }
  }
}

TEST(Tiles, ShrinkWithTheProblem) {
  for (const SmFacts& sm : sm_table) {
    for (const auto tile_config : {Bf16::tile_config, Tf32::tile_config}) {
      const auto area = [&](std::size_t size) {
        const TileConfig tile = tile_config(sm.sm, size, size, 4096);
        EXPECT_EQ(tile.use_tensor_core, sm.sm != Sm::sm75);
        return tile.tile_m * tile.tile_n;
      };
      for (std::size_t size = 1; size < large; size *= 2) EXPECT_LE(area(size), area(2 * size));
      EXPECT_LT(area(256), area(large)) << sm.name;
    }
  }
}

TEST(Tiles, SplitOnlyALongKWithFewSums) {
  EXPECT_EQ(Bf16::split_k(32, 32, 16384), 1U);
  EXPECT_EQ(Bf16::split_k(32, 32, 16385), 4U);
  EXPECT_EQ(Bf16::split_k(63, 65, 65536), 16U);
  EXPECT_EQ(Bf16::split_k(64, 64, 65536), 1U);
  EXPECT_EQ(Bf16::split_k(1, 1, max_cols), 32U);
  EXPECT_EQ(Bf16::split_k(65536, 65536, 65536), 1U);  // 0 in 32 bits
  EXPECT_EQ(Bf16::split_k(std::size_t{1} << 32, std::size_t{1} << 32, 65536), 1U);
  EXPECT_EQ(Bf16::tile_config(Sm::sm80, 8, 8, 32768).split_k, 8U);
  EXPECT_EQ(Tf32::tile_config(Sm::sm80, 8, 8, 32768).split_k, 8U);
}

TEST(Tiles, StateCapabilities) {
  for (const SmFacts& sm : sm_table) {
    EXPECT_EQ(Bf16::has_tensor_core(sm.sm), sm.sm != Sm::sm75);
    EXPECT_EQ(Bf16::is_efficient(sm.sm), sm.sm != Sm::sm75);
    EXPECT_EQ(Tf32::is_available(sm.sm), sm.sm != Sm::sm75);
    EXPECT_EQ(Bf16::has_wgmma(sm.sm), sm.sm == Sm::sm90a);
    EXPECT_EQ(sm.native_bit_mma(), sm.sm >= Sm::sm80 && sm.sm <= Sm::sm90a);
  }
}

TEST(Tiles, Validate) {
  ASSERT_OK(Bf16::validate(1, 7, 9));
  ASSERT_OK(Tf32::validate(Sm::sm80, max_rows, max_rows, max_cols));
  EXPECT_TRUE(refused(Bf16::validate(0, 7, 9), {"zero", "0 x 7 x 9"}));
  EXPECT_TRUE(refused(Bf16::validate(1, 0, 9), {"zero"}));
  EXPECT_TRUE(refused(Tf32::validate(Sm::sm90, 1, 7, 0), {"zero"}));
  EXPECT_TRUE(refused(Bf16::validate(1, 1, max_cols + 1), {"16777217"}));
  EXPECT_TRUE(
      refused(Tf32::validate(Sm::sm75, 1, 1, 1), {"sm80", "sm75"}, StatusCode::unsupported));
}

}  // namespace
}  // namespace bitmill::gpu::tile_config_test
