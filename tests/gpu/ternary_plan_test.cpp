// The plans for TernaryWeights, which need no device.

#include <gtest/gtest.h>

#include <bitmill/gpu/dispatch.hpp>
#include <set>

namespace bitmill::gpu::ternary_plan_test {
namespace {

using detail::gpu_ternary::kernels;
using detail::gpu_ternary::RoundingLaunch;
using enum Activations;

constexpr Target card(Sm sm) {
  return {sm, 132, facts(sm).shared_bytes, facts(sm).native_bit_mma()};
}

constexpr Problem problem(std::size_t m, std::size_t n, std::size_t k, MatmulOptions options,
                          const TernaryTraits& traits = {}) {
  return {
      {.kind = WeightKind::ternary, .n = n, .k = k, .ternary = traits}, m, Element::f32, options};
}

constexpr std::string_view kernel(Sm sm, std::size_t m, MatmulOptions options,
                                  const TernaryTraits& traits = {}) {
  return dispatch(card(sm), problem(m, 4096, 4096, options, traits)).kernel;
}

static_assert(kernel(Sm::sm90, 1, {int8}) == "ternary/dp4a");

TEST(TernaryPlan, FollowsTheActivationsAndM) {
  for (const SmFacts& facts : sm_table) {
    const Sm sm = facts.sm;
    SCOPED_TRACE(name(sm));
    EXPECT_EQ(kernel(sm, 2, {}), "ternary/split_mma");
    EXPECT_EQ(kernel(sm, 3, {}), "ternary/f16_mma");
    EXPECT_EQ(kernel(sm, 2, {int8}), "ternary/dp4a");
    EXPECT_EQ(kernel(sm, 4096, {int8}), "ternary/int8_mma");
    EXPECT_EQ(kernel(sm, 2, {ternary}), "ternary/popc");
    EXPECT_EQ(kernel(sm, 16, {ternary}), "ternary/int8_mma");
    const bool native = facts.capability >= 80 && facts.capability <= 90;
    EXPECT_EQ(kernel(sm, 4096, {ternary}), native ? "ternary/bit_mma" : "ternary/int8_mma");
    EXPECT_EQ(kernel(sm, 4096, {ternary, 0, TernaryKernel::popcount}),
              native ? "ternary/bit_mma" : "ternary/popc");
    EXPECT_EQ(kernel(sm, 4096, {ternary, 0, TernaryKernel::dense}), "ternary/int8_mma");
  }
}

TEST(TernaryPlan, FollowsTheSparsityAndTheArchitecture) {
  EXPECT_EQ(kernel(Sm::sm90, 1, {int8}, {.tile_share = 0.25}), "ternary/skipping_dp4a");
  EXPECT_EQ(kernel(Sm::sm90, 512, {}, {.tile_share = 0.25}), "ternary/skipping_f16_mma");
  EXPECT_EQ(kernel(Sm::sm90, 1, {}, {.list_share = 0.015}), "ternary/f32_lists");
  EXPECT_EQ(kernel(Sm::sm90, 512, {int8}, {.list_share = 0.015}), "ternary/int8_lists");
  EXPECT_EQ(kernel(Sm::sm90, 1, {int8}, {.list_share = 0.11}), "ternary/dp4a");

  // With both forms, the one that is further below its threshold.
  EXPECT_EQ(kernel(Sm::sm90, 1, {int8}, {{}, 0.05, 0.02}), "ternary/skipping_dp4a");
  EXPECT_EQ(kernel(Sm::sm90, 1, {int8}, {{}, 0.6, 0.02}), "ternary/int8_lists");

  // Stronger tensor cores take more zeros to beat.
  EXPECT_EQ(kernel(Sm::sm89, 512, {int8}, {.tile_share = 0.6}), "ternary/skipping_int8_mma");
  EXPECT_EQ(kernel(Sm::sm90, 512, {int8}, {.tile_share = 0.6}), "ternary/int8_mma");
  EXPECT_EQ(kernel(Sm::sm90, 512, {ternary}, {.tile_share = 0.4}), "ternary/bit_mma");
  EXPECT_EQ(kernel(Sm::sm100, 512, {ternary}, {.tile_share = 0.4}), "ternary/skipping_int8_mma");
}

TEST(TernaryPlan, ObeysAForcedKernel) {
  const TernaryTraits both{{}, 0.1, 0.1};
  EXPECT_EQ(kernel(Sm::sm90, 1, {int8, 0, TernaryKernel::dense}, both), "ternary/dp4a");
  EXPECT_EQ(kernel(Sm::sm90, 1, {int8, 0, TernaryKernel::index_lists}, both), "ternary/int8_lists");
  EXPECT_EQ(kernel(Sm::sm90, 1, {ternary, 0, TernaryKernel::popcount}, both), "ternary/popc");
  EXPECT_EQ(kernel(Sm::sm90, 1, {int8, 0, TernaryKernel::plane_skipping}, {{}, 0.7, 0.001}),
            "ternary/skipping_dp4a");
}

TEST(TernaryPlan, FillsALargeCard) {
  for (const Activations activations : {f32, int8, ternary}) {
    for (const std::size_t m : {1U, 2U, 4U, 16U, 17U, 64U, 256U, 4096U}) {
      const Plan plan = dispatch(card(Sm::sm90), problem(m, 4096, 4096, {activations}));
      SCOPED_TRACE(testing::Message() << plan.kernel << ", M = " << m);
      EXPECT_GE(plan.grid.x * plan.grid.y, m <= 16 ? 132U : 128U);
      if (m > 16) continue;
      // In one launch, with nearly 16 warps and 32 KB of loads for each multiprocessor.
      EXPECT_EQ(plan.grid.y, 1U);
      EXPECT_GE(plan.grid.x * plan.threads * plan.tile.stages * 16, 132U * 30'000);
      EXPECT_EQ(plan.workspace_bytes == 0, m <= 2);
    }
  }
}

TEST(TernaryPlan, AvoidsThinWavesAndRoundingLongTokensInEveryBlock) {
  const auto plan = [](std::size_t m, std::size_t n, std::size_t k) {
    return dispatch(card(Sm::sm90), problem(m, n, k, {int8}));
  };
  EXPECT_EQ(plan(1024, 4096, 4096).tile.tile_n, 256U);
  EXPECT_EQ(plan(1025, 4096, 4096).tile.tile_n, 128U);
  EXPECT_EQ(plan(64, 11'008, 4096).tile.split_k, 3U);
  EXPECT_EQ(plan(1, 4096, 14'336).kernel, "ternary/dp4a");
  EXPECT_EQ(plan(2, 4096, 14'336).kernel, "ternary/int8_mma");
}

TEST(TernaryPlan, TakesItsBlocksFromBlockSize) {
  const auto plan = [](std::size_t block_size, std::size_t m) {
    return dispatch(card(Sm::sm90), problem(m, 65'536, 4096, {int8}, {{.block_size = block_size}}));
  };
  for (const unsigned threads : {32U, 96U, 256U, 512U}) {
    for (const std::size_t m : {1U, 8U}) {
      EXPECT_EQ(plan(threads, m).threads, threads);
      EXPECT_EQ(plan(threads, m).grid.x, detail::ceil_div(65'536, threads / 2));
    }
  }
  EXPECT_EQ(plan(1024, 1).threads, 768U);  // all that the registers allow
  EXPECT_EQ(plan(1024, 8).threads, 512U);

  const TernaryTraits sparse{{.block_size = 128}, 0.25};
  EXPECT_EQ(dispatch(card(Sm::sm90), problem(64, 4096, 4096, {int8}, sparse)).threads, 128U);
  EXPECT_EQ(dispatch(card(Sm::sm90), problem(4096, 4096, 4096, {int8}, sparse)).threads, 256U);
}

TEST(TernaryPlan, CutsRowsByTileSizeAndSoByPreset) {
  const auto plan = [](const TernaryConfig& config) {
    return dispatch(card(Sm::sm90), problem(1, 65'536, 32'768, {int8}, {config}));
  };
  for (const TernaryConfig& config :
       {TernaryConfig{.tile_size = 32}, TernaryConfig{}, TernaryConfig::dense_model(),
        TernaryConfig::sparse_model(), TernaryConfig::rtx_5080(), TernaryConfig::datacenter()}) {
    // Four threads share a row, with a word of 32 weights each.
    EXPECT_EQ(plan(config).tile.tile_k, 4 * 32 * config.tile_size);
    EXPECT_EQ(plan(config).grid.x, 65'536 / 128 * 256 / config.tile_size);
  }
  EXPECT_EQ(plan({.tile_size = 1}).tile.tile_n, 16U);  // the whole block shares a band
}

TEST(TernaryPlan, SplitsKOnlyWhereItIsLong) {
  const auto splits = [](std::size_t m, std::size_t n, std::size_t k) {
    return dispatch(card(Sm::sm90), problem(m, n, k, {int8})).tile.split_k;
  };
  EXPECT_EQ(splits(1, 16, 4096), 1U);
  EXPECT_GT(splits(1, 16, 65'536), 1U);
  EXPECT_EQ(splits(4096, 4096, 1 << 18), 1U);
  EXPECT_EQ(splits(4096, 4096, (1 << 18) + 1), 2U);  // or 64 * 127 * K would overflow
}

TEST(TernaryPlan, FitsOrRefusesAndUsesEveryKernel) {
  std::set<unsigned> used;
  const auto check = [&](const Target& target, const Problem& asked) {
    const Plan plan = detail::plan_ternary(target, asked);
    ASSERT_EQ(plan.ok(), target.shared_bytes != 0) << plan.refusal;
    if (!plan.ok()) return;
    used.insert(plan.variant);
    ASSERT_LE(plan.shared_bytes, target.shared_bytes);
    ASSERT_LE(plan.grid.y, Grid::max_yz);
    ASSERT_GE(std::size_t{plan.grid.x} * plan.tile.tile_m * plan.tile.tile_n, asked.m * asked.w.n);
  };
  for (const std::size_t shared_bytes : {0U, 49'152U, 101'376U, 232'448U}) {
    for (const std::size_t m : {1U, 2U, 3U, 9U, 17U, 33U, 5000U}) {
      for (const auto [n, k] :
           {std::array<std::size_t, 2>{1, 1}, {1, max_cols}, {4096, 4096}, {151'669, 14'336}}) {
        for (const TernaryTraits& traits :
             {TernaryTraits{}, {{.block_size = 1024}, 0.1}, {{.block_size = 96}, {}, 0.001}}) {
          for (const Activations activations : {f32, int8, ternary})
            check({Sm::sm90, 132, shared_bytes, true}, problem(m, n, k, {activations}, traits));
        }
      }
    }
  }
  EXPECT_EQ(used.size(), kernels.size());
}

TEST(TernaryPlan, KeepsTheLargestSizesWithinAGrid) {
  for (const Activations activations : {f32, int8, ternary}) {
    const Problem tall = problem(max_rows, 1, 32, {activations});
    const Plan plan = dispatch(card(Sm::sm90), tall);
    EXPECT_TRUE(plan.ok());
    EXPECT_LE(RoundingLaunch(kernels[plan.variant], card(Sm::sm90), tall).blocks, Grid::max_x);
    EXPECT_TRUE(dispatch(card(Sm::sm90), problem(1, max_rows, 32, {activations})).ok());
    EXPECT_EQ(dispatch(card(Sm::sm90), problem(max_rows, max_rows, 32, {activations})).refusal,
              "the product needs more blocks than a grid has");
  }
}

}  // namespace
}  // namespace bitmill::gpu::ternary_plan_test
