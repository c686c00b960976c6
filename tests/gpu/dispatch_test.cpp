#include <gtest/gtest.h>

#include <bitmill/gpu/dispatch.hpp>
#include <vector>

#include "bitmill/formats/registry.hpp"

namespace bitmill::gpu::dispatch_test {
namespace {

using enum Sm;

constexpr DeviceInfo h100{90, 132, 232'448};
constexpr std::array hopper{sm90a};

constexpr Problem dense(std::size_t m, std::size_t n, std::size_t k, Format format = Format::BF16) {
  return {{WeightKind::dense, format, n, k}, m};
}

constexpr Problem large = dense(4096, 4096, 4096);

static_assert(dispatch(h100, {.machine_code = hopper, .cutlass = true}, large).kernel ==
              "dense/wgmma");

// The example in docs/cuda.md.
constexpr std::array compiled{sm80, sm90};
static_assert(dispatch(h100, Build{compiled}, dense(512, 4096, 4096)).kernel == "dense/mma");

std::optional<Sm> code_for(int capability, const std::vector<Sm>& machine_code,
                           const std::vector<Sm>& ptx = {}) {
  const auto target = target_for({capability, 1, 0}, {machine_code, ptx});
  return target ? std::optional(target->sm) : std::nullopt;
}

TEST(Targets, FollowTheCompiledCode) {
  EXPECT_EQ(code_for(89, {sm75, sm80, sm86, sm90}), sm86);
  EXPECT_EQ(code_for(90, {sm90, sm90a}), sm90a);
  EXPECT_EQ(code_for(90, {sm80}, {sm75, sm80}), sm80);
  EXPECT_EQ(code_for(86, {sm80}, {sm86}), sm80);
  EXPECT_EQ(code_for(90, {sm80, sm100}), std::nullopt);
  EXPECT_EQ(code_for(100, {sm90a}, {sm90a}), std::nullopt);
  EXPECT_EQ(code_for(70, {sm75}, {sm75}), std::nullopt);
  EXPECT_FALSE(dispatch(h100, {}, large).ok());
}

TEST(Targets, HaveTheOneBitMmaOnlyWhereCodeAndCardDo) {
  const auto native = [](int capability, Sm code) {
    return target_for({capability, 1, 0}, {.ptx = {&code, 1}})->native_bit_mma;
  };
  EXPECT_TRUE(native(90, sm80));
  EXPECT_FALSE(native(90, sm75));
  EXPECT_FALSE(native(120, sm80));
}

TEST(Dispatch, FallsBackFromWgmma) {
  const auto tile_with = [](Sm code, const Problem& problem, bool cutlass = true) {
    const Plan plan = dispatch(h100, {.ptx = {&code, 1}, .cutlass = cutlass}, problem);
    EXPECT_EQ(plan.kernel, "dense/mma");
    return plan.tile;
  };
  EXPECT_EQ(tile_with(sm90, large), Bf16::tile_config(sm90, 4096, 4096, 4096));
  EXPECT_EQ(tile_with(sm80, large), Bf16::tile_config(sm80, 4096, 4096, 4096));
  EXPECT_EQ(tile_with(sm90a, large, false).tile_n, 256U);
  EXPECT_EQ(tile_with(sm90a, dense(4096, 4097, 4096)).tile_n, 256U);
  EXPECT_EQ(tile_with(sm90a, dense(16, 4096, 4096)).tile_m, 16U);
}

TEST(Dispatch, FillsTheCardWithWgmmaTiles) {
  for (const Format format : {Format::BF16, Format::F16, Format::F32}) {
    for (const std::size_t m : {128U, 256U, 512U, 4096U}) {  // below, memory sets the pace
      const Plan plan = dispatch(h100, {hopper, {}, true}, dense(m, 4096, 4096, format));
      EXPECT_EQ(plan.kernel, "dense/wgmma") << name(format) << ' ' << m;
      EXPECT_GE(plan.grid.x, 128U) << name(format) << ' ' << m;
    }
  }
}

TEST(Dispatch, GivesANewerSmTheNearestPlanThatFits) {
  const auto tile_with = [](Sm code, std::size_t shared_bytes) {
    return dispatch({150, 132, shared_bytes}, {.ptx = {&code, 1}}, large).tile;
  };
  EXPECT_EQ(tile_with(sm121, 300'000), Bf16::tile_config(sm121, 4096, 4096, 4096));
  EXPECT_EQ(tile_with(sm90, 101'376), Bf16::tile_config(sm121, 4096, 4096, 4096));
  EXPECT_EQ(tile_with(sm121, 70'000), Bf16::tile_config(sm80, 4096, 4096, 4096));
}

TEST(Dispatch, FillsTheCardWithAFlatProblem) {
  for (const std::size_t m : {1U, 8U, 64U}) {
    const Plan plan = dispatch(h100, {hopper}, dense(m, 2048, 8192));
    EXPECT_GE(plan.grid.x * plan.grid.y, h100.multiprocessors) << m;
  }
}

std::vector<Problem> every_kind_of_problem() {
  std::vector<Problem> problems;
  for (const std::size_t m :
       {std::size_t{1}, std::size_t{16}, std::size_t{100}, large.m, max_rows}) {
    for (const auto& [n, k] : {std::pair<std::size_t, std::size_t>{1, 256},
                               {4096, 4096},
                               {8, max_cols},
                               {max_rows, 256}}) {
      for (const FormatInfo& info : formats()) {
        const auto kind = info.block_weights == 1 ? WeightKind::dense : WeightKind::blocks;
        problems.push_back({{kind, info.format, n, k}, m});
      }
      for (const auto activations : {Activations::f32, Activations::int8, Activations::ternary})
        problems.push_back({{WeightKind::ternary, {}, n, k}, m, Element::f32, {activations}});
    }
  }
  return problems;
}

TEST(Dispatch, GivesALaunchThatFitsOrAnError) {
  const std::vector<Problem> problems = every_kind_of_problem();
  for (const SmFacts& sm : sm_table) {
    for (const std::size_t shared : {0ULL, 49'152ULL, 101'376ULL, (1ULL << 32) + 1}) {
      const DeviceInfo device{sm.capability, 132, shared};
      for (const Problem& problem : problems) {
        const Plan plan = dispatch(device, {{&sm.sm, 1}, {}, true}, problem);
        const auto where = [&] {
          return testing::Message() << sm.name << ' ' << shared << ' ' << name(problem.w.format)
                                    << ' ' << problem.m << ' ' << problem.w.n << ' ' << plan.kernel;
        };
        if (!plan.ok()) {
          ASSERT_TRUE(shared == 0 || problem.m == max_rows || problem.w.n == max_rows)
              << where() << plan.refusal;
          continue;
        }
        ASSERT_LE(plan.shared_bytes, std::min(shared, sm.shared_bytes)) << where();
        ASSERT_TRUE(plan.threads >= 32 && plan.threads <= 1024) << where();
        ASSERT_TRUE(plan.grid.x >= 1 && plan.grid.x <= Grid::max_x) << where();
        ASSERT_TRUE(plan.grid.y >= 1 && plan.grid.y <= Grid::max_yz) << where();
        ASSERT_TRUE(plan.grid.z >= 1 && plan.grid.z <= Grid::max_yz) << where();
      }
    }
  }
}

TEST(Dispatch, RefusesWhatNoDeviceCouldRun) {
  const auto refusal = [](const Problem& problem) {
    return std::string(dispatch(h100, {hopper}, problem).refusal);
  };
  EXPECT_EQ(refusal(dense(max_rows + 1, 1, 1)), "M and N may be at most 2147483647");
  EXPECT_EQ(refusal(dense(1, 1, max_cols + 1)), "K may be at most 16777216");
  EXPECT_EQ(refusal(dense(max_rows, max_rows, 8)), "Y has more tiles than a grid has blocks");
  EXPECT_EQ(refusal(dense(1, 1, 32, Format::Q4_0)), "dense weights are F32, F16 or BF16");
  EXPECT_EQ(refusal({large.w, 1, Element{3}}), "there is no such type of X");
  EXPECT_EQ(refusal({{WeightKind{3}, {}, 1, 1}, 1}), "there is no such kind of weights");
  EXPECT_EQ(refusal({large.w, 1, {}, {Activations{9}}}), "there is no such kind of activations");
  EXPECT_EQ(refusal({{WeightKind::ternary, {}, 1, 1}, 1, {}, {Activations::ternary, -1}}),
            "ternary_threshold must be finite and not negative");
  EXPECT_EQ(dispatch(h100, {hopper}, dense(0, 1, 1)).kernel, "none");
}

}  // namespace
}  // namespace bitmill::gpu::dispatch_test
