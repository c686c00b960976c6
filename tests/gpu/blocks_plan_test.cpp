// The planner, for cards and sizes that are too large to emulate.
#include <gtest/gtest.h>

#include <bitmill/gpu/dispatch.hpp>
#include "gpu/extreme_sizes.hpp"

namespace bitmill::gpu::blocks_plan_test {
namespace {

namespace kernel = detail::block_kernel;

constexpr Target h100{Sm::sm90, 132, 232'448};

constexpr Problem problem(Format format, std::size_t m, std::size_t n, std::size_t k,
                          Activations activations = Activations::int8) {
  return {{WeightKind::blocks, format, n, k}, m, Element::f32, {activations}};
}

static_assert(dispatch(h100, problem(Format::Q4_K, 4, 4096, 4096)).kernel == kernel::dp4a);
static_assert(dispatch(h100, problem(Format::Q4_K, 64, 4096, 4096)).kernel == kernel::mma);
static_assert(dispatch(h100, problem(Format::Q4_K, 4096, 4096, 4096)).kernel == kernel::decoded);
static_assert(dispatch(h100, problem(Format::Q4_K, 4096, 4096, 4096, Activations::f32)).kernel ==
              kernel::mma);
static_assert(!dispatch(h100, problem(Format::F16, 1, 1, 1)).ok());
static_assert(!dispatch(h100, problem(Format{200}, 1, 1, 1)).ok());

TEST(BlockPlans, FillAnH100AtTheSizeOfASmallModel) {
  for (const FormatInfo& info : formats()) {
    if (!info.rounds_x) continue;
    for (const std::size_t m : {1U, 2U, 4U, 16U, 64U}) {
      const Plan plan = dispatch(h100, problem(info.format, m, 4096, 4096));
      const std::size_t blocks = std::size_t{plan.grid.x} * plan.grid.y;
      EXPECT_GE(blocks, 128U) << info.name << ' ' << m;
      EXPECT_GE(blocks * plan.threads, 128U * 256) << info.name << ' ' << m;
    }
  }
}

void expect_launchable(const Target& target, const Problem& p) {
  const Plan plan = dispatch(target, p);
  ASSERT_TRUE(plan.ok()) << plan.refusal;
  EXPECT_LE(plan.shared_bytes, target.shared_bytes);
  if (plan.kernel == kernel::decoded) return;

  const TileConfig& tile = plan.tile;
  const detail::UnitShape shape = detail::unit_shape(p.w.format);
  const std::size_t tokens = p.m * detail::terms_for(plan.activations);
  EXPECT_EQ(plan.grid.x, tile.tiles(tokens, p.w.n));
  EXPECT_EQ(plan.grid.y, tile.split_k);
  EXPECT_EQ(plan.threads, detail::round_up(tile.tile_n * tile.tile_k / shape.weights, 32));
  EXPECT_LE(plan.threads, tile.use_tensor_core ? 32 * detail::mma_warps(shape, tile.tile_m)
                                               : detail::dp4a_threads(tile.tile_m));
  if (plan.variant == detail::rounds_x_itself) {
    EXPECT_EQ(plan.workspace_bytes, 0U);
  } else {
    EXPECT_GT(plan.workspace_bytes, tokens * p.w.k);
  }
}

TEST(BlockPlans, StayWithinWhatTheKernelsWereCompiledFor) {
  for (const std::size_t shared : {49'152U, 101'376U, 232'448U}) {
    for (const FormatInfo& info : formats()) {
      if (!info.rounds_x) continue;
      for (const auto& [m, n, k] : support::extreme_sizes) {
        SCOPED_TRACE(testing::Message() << info.name << ' ' << m << " x " << n << " x " << k);
        for (const Activations activations : {Activations::int8, Activations::f32})
          expect_launchable({Sm::sm90, 132, shared}, problem(info.format, m, n, k, activations));
      }
    }
  }
}

TEST(BlockPlans, RefuseWhatCannotRun) {
  for (const std::size_t m : {1U, 16U, 4096U})
    EXPECT_FALSE(dispatch({Sm::sm90, 132, 0}, problem(Format::Q4_K, m, 4096, 4096)).ok());
  EXPECT_FALSE(
      dispatch({Sm::sm89, 128, 101'376}, problem(Format::Q4_0, max_rows, max_rows, 32)).ok());
}

TEST(BlockPlans, BoundTheWorkspaceForDecodedWeights) {
  const Plan plan = dispatch(h100, problem(Format::Q6_K, 512, 151669, 8192));
  EXPECT_EQ(plan.kernel, kernel::decoded);
  EXPECT_LT(plan.workspace_bytes, std::size_t{300} << 20);
}

}  // namespace
}  // namespace bitmill::gpu::blocks_plan_test
