// Edges, layouts of X and Y, and each way in which the planner divides the work.
#include <set>

#include "cuda/blocks/checks.hpp"

namespace bitmill::support {
namespace {

using gpu::Element;
using gpu::Sm;

using BlockShapes = OnGpu;

TEST_P(BlockShapes, RaggedEdges) {
  for (const std::size_t n : {1U, 7U, 9U, 17U}) {
    const Matrix w(device(), Format::Q5_0, n, 288);
    for (const std::size_t m : {1U, 17U, 33U}) {
      EXPECT_TRUE(w.multiplies(m, {.misalign = 4}));
      EXPECT_TRUE(w.multiplies(m, {.options = {Activations::int8}, .misalign = 4}));
    }
  }
}

TEST_P(BlockShapes, EveryTypeOfXAtAnyAlignment) {
  const Matrix w(device(), Format::Q4_1, 11, 160);
  for (const Element element : {Element::f32, Element::f16, Element::bf16}) {
    for (const std::size_t misalign : {0U, 1U}) {
      for (const std::size_t m : {2U, 7U, 257U}) {
        EXPECT_TRUE(w.multiplies(m, {.element = element, .misalign = misalign}));
        EXPECT_TRUE(w.multiplies(m, {{Activations::int8}, element, misalign}));
      }
      EXPECT_TRUE(w.multiplies(2, {{Activations::f32}, element, misalign}));
    }
  }
}

TEST_P(BlockShapes, LongRowsAreSplit) {
  const Matrix w(device(), Format::Q4_K, 9, 65536 + 256);
  EXPECT_TRUE(w.multiplies(4));
  for (const Call& call : {int8_call, exact_call}) {
    const gpu::Plan plan = w.plan(4, call);
    EXPECT_EQ(plan.kernel, kernel::mma) << "these tokens do not fit the dp4a kernel";
    EXPECT_GT(plan.tile.split_k, 1U);
    EXPECT_TRUE(w.multiplies(4, call));
  }
}

/// Whole numbers of which every 32 hold 127, so that rounding changes none.
std::vector<float> unroundable(std::size_t m, std::size_t k) {
  std::vector<float> x = random_floats(m * k, 3);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = i % k % 32 == 0 ? 127 : std::round(16 * x[i]);
  return x;
}

TEST_P(BlockShapes, RowsOfI2SThatStartWithinABlock) {
  for (const auto& [n, k] : {std::pair{10U, 320U}, {12U, 96U}, {128U, 131U}, {128U, 1U}}) {
    std::vector<std::byte> bytes = random_weights(Format::I2_S, 1, n * k, 1);
    bytes.resize(bytes.size() + 32);
    detail::write(&bytes[bytes.size() - 32], 0.25F);
    const Matrix w(device(), bytes, {Format::I2_S, {}, n, k, 0, 2.0F});
    EXPECT_TRUE(same_bits(dequantized(w.uploaded()), w.values())) << k;
    for (const std::size_t m : {1U, 6U, 257U}) {
      const std::vector<float> x = unroundable(m, k);
      for (const Call& call : {Call{}, int8_call}) {
        EXPECT_TRUE(is_product(multiply(w.uploaded(), x, m, call), x, w.values(), k, 0))
            << m << " x " << k;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, BlockShapes, sms({Sm::sm75, Sm::sm90a}), sm_name);

using LargeBlockShapes = OnGpu;

TEST_P(LargeBlockShapes, AVocabularyOfRows) {
  const Matrix w(device(), Format::Q8_0, 151669, 32);  // more than one upload's worth, too
  for (const Call& call : {Call{}, int8_call}) {
    EXPECT_TRUE(w.multiplies(1, call));
    EXPECT_TRUE(w.multiplies(5, call));
  }
}

TEST_P(LargeBlockShapes, XIsRoundedByTheKernelOrBeforeIt) {
  if (device().target().shared_bytes < 166'912) GTEST_SKIP() << "X needs more shared memory";
  for (const Format format : {Format::Q4_K, Format::Q2_0}) {
    const Matrix w(device(), format, 23, 12288);
    EXPECT_EQ(w.plan(1, int8_call).workspace_bytes, 0U);
    EXPECT_TRUE(w.multiplies(1, int8_call));
    for (const auto& [m, call] : {std::pair{3U, int8_call}, {1U, exact_call}}) {
      EXPECT_EQ(w.plan(m, call).kernel, kernel::dp4a);
      EXPECT_GT(w.plan(m, call).workspace_bytes, 0U);
      EXPECT_TRUE(w.multiplies(m, call));
    }
  }
}

TEST_P(LargeBlockShapes, EveryArrangementOfWarps) {
  std::set<unsigned> rows;
  std::set<bool> several_slots;
  const std::size_t count = device().target().multiprocessors;
  for (const std::size_t n : {32 * count - 3, 64 * count - 3, 128 * count - 35, 384 * count}) {
    const Matrix w(device(), Format::Q4_0, n, n < 384 * count ? 1184 : 288);
    for (const std::size_t m : {1U, 3U, 6U, 18U}) {
      EXPECT_TRUE(w.multiplies(m, int8_call));
      if (const gpu::TileConfig tile = w.plan(m, int8_call).tile; tile.use_tensor_core) {
        rows.insert(tile.tile_n);
        several_slots.insert(tile.tile_k > 128);
      }
    }
  }
  EXPECT_EQ(rows, (std::set{32U, 64U, 128U}));
  EXPECT_EQ(several_slots.size(), 2U);
}

INSTANTIATE_TEST_SUITE_P(, LargeBlockShapes, sms({Sm::sm90}), sm_name);

class BlocksOnOneMultiprocessor : public OnGpu {
  std::size_t multiprocessors() const override { return 1; }
};

TEST_P(BlocksOnOneMultiprocessor, DecodeInBands) {
  if (device().target().multiprocessors != 1)
    GTEST_SKIP() << "the bands of this card are too large";
  const Matrix w(device(), Format::Q4_K, 4133, 256);
  EXPECT_EQ(w.plan(257, int8_call).kernel, kernel::decoded);
  EXPECT_LT(w.plan(257, int8_call).workspace_bytes, 4133U * 256 * 2);
  EXPECT_TRUE(w.multiplies(257, int8_call));
}

INSTANTIATE_TEST_SUITE_P(, BlocksOnOneMultiprocessor, sms({Sm::sm80}), sm_name);

}  // namespace
}  // namespace bitmill::support
