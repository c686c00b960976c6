#include <bitmill/gpu/dispatch.hpp>
#include <cmath>
#include <limits>
#include <set>

#include "bitmill/formats/dequantize.hpp"
#include "bitmill/formats/quantize.hpp"
#include "cuda/fixture.hpp"
#include "forced.hpp"
#include "rivals.hpp"

namespace bitmill {
namespace {

using gpu::Element;
using gpu::Sm;
using support::Call;

constexpr std::array float_formats{Format::BF16, Format::F16, Format::F32};

struct Shape {
  std::size_t m, n, k;
};

/// Small whole numbers, which every type holds and sums exactly.
std::vector<float> whole_numbers(std::size_t count, unsigned seed) {
  std::vector<float> values = support::random_floats(count, seed);
  for (float& value : values) value = std::round(4 * value);
  return values;
}

class Dense : public support::OnGpu {
 protected:
  cuda::Weights upload(Format format, const std::vector<float>& w, std::size_t k, float scale = 1) {
    std::vector<std::byte> bytes(w.size() * format_info(format)->block_bytes);
    EXPECT_TRUE(support::succeeded(quantize({w.data(), w.size() / k, k}, format, bytes)));
    auto uploaded = cuda::Weights::upload(device(), {format, bytes, w.size() / k, k, 0, scale});
    EXPECT_TRUE(support::succeeded(uploaded.status()));
    return *std::move(uploaded);
  }

  gpu::Plan expect_exact(Format format, Shape shape, const Call& call = {}) {
    const auto [m, n, k] = shape;
    SCOPED_TRACE(testing::Message() << name(format) << ' ' << m << " x " << n << " x " << k);
    const std::vector<float> x = whole_numbers(m * k, 1);
    const std::vector<float> w = whole_numbers(n * k, 2);
    const cuda::Weights weights = upload(format, w, k);
    EXPECT_TRUE(support::is_product(support::multiply(weights, x, m, call), x, w, k, 0));
    return *cuda::plan(weights, m, call.element);
  }

  /// Just enough tiles of this size to fill the card, with ragged edges.
  Shape filling(const gpu::TileConfig& tile, std::size_t k) const {
    const std::size_t count = device().target().multiprocessors;
    return {tile.tile_m - 3, (count - count / 4) * tile.tile_n - 5, k};
  }
};

class DenseOnEverySm : public Dense {
  std::size_t multiprocessors() const override { return 2; }
};

TEST_P(DenseOnEverySm, RunsTheTileForLargeProblems) {
  for (const Format format : float_formats) {
    constexpr std::size_t large = 8192;
    const auto tile = format == Format::F32
                          ? gpu::Tf32::tile_config(GetParam(), large, large, large)
                          : gpu::Bf16::tile_config(GetParam(), large, large, large);
    // K goes round the stages and ends within a chunk.
    const gpu::Plan plan = expect_exact(format, filling(tile, (tile.stages + 1) * tile.tile_k + 3));
    if (gpu::facts(GetParam()).shared_bytes == device().target().shared_bytes) {
      EXPECT_EQ(plan.tile, tile);
    }
  }
}

TEST_P(Dense, RunsTheSmallerTiles) {
  std::set<unsigned> heights;
  for (const Format format : float_formats) {
    for (const Shape shape : {Shape{16, 70, 330}, {17, 65, 264}, {100, 120, 40}})
      heights.insert(expect_exact(format, shape).tile.tile_m);
  }
  EXPECT_TRUE(heights.contains(GetParam() == Sm::sm75 ? 32 : 16));
  EXPECT_TRUE(heights.contains(GetParam() == Sm::sm75 ? 32 : 64));
}

TEST_P(Dense, UsesWgmmaWhereItIsBuilt) {
  const Shape shape{130, device().target().multiprocessors * 64 + 4, 328};
  for (const Format format : float_formats) {
    EXPECT_EQ(expect_exact(format, shape).kernel == "dense/wgmma", device().target().cutlass);
    expect_exact(format, shape, {.element = Element::bf16, .misalign = 4});
  }
}

TEST_P(Dense, RunsEveryWgmmaTileWithKWholeAndSplit) {
  if (!device().target().cutlass) GTEST_SKIP() << "it needs CUTLASS's kernels";
  constexpr std::size_t m = 70, n = 260, k = 512;
  const std::vector<float> w = whole_numbers(n * k, 2);
  std::vector<float> x = whole_numbers(m * k, 1);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] *= static_cast<float>(1 << i / k % 20);
  std::vector<float> scaled = w;
  for (float& value : scaled) value *= 0.25F;
  for (const Format format : float_formats) {
    const cuda::Weights weights = upload(format, w, k, 0.25F);
    detail::cu::AllOffers offers;
    detail::offer_wgmma(device().target(), {detail::cu::traits_of(weights), m}, offers);
    EXPECT_GE(offers.by_cost.size(), 2 * detail::wgmma_tiles.size());
    for (const gpu::Plan& plan : offers.within(INFINITY)) {
      const std::vector<float> y = support::multiply(weights, x, m, {.forced = &plan});
      EXPECT_TRUE(support::is_product(y, x, scaled, k, 0))
          << name(format) << ' ' << plan.variant << ' ' << plan.tile.split_k;
    }
  }
}

TEST_P(Dense, StreamsUpToFourRows) {
  for (const Format format : float_formats) {
    for (const std::size_t m : {1U, 2U, 3U, 4U})
      EXPECT_EQ(expect_exact(format, {m, 35, 2061}).kernel, "dense/streaming");
  }
}

TEST_P(Dense, TakesRaggedEdges) {
  for (const std::size_t m : {1U, 17U, 33U}) {
    for (const std::size_t n : {1U, 7U, 9U, 17U}) {
      expect_exact(Format::BF16, {m, n, 1});
      expect_exact(Format::F32, {m, n, 37});
    }
  }
}

TEST_P(Dense, CoversManyTilesInBands) {
  expect_exact(Format::BF16, {1100, 40, 8});
  expect_exact(Format::F32, {1100, 130, 4});
  if (GetParam() != Sm::sm75) expect_exact(Format::BF16, {5, 151'669, 2});
}

TEST_P(Dense, TakesEveryTypeOfXAtAnyAlignment) {
  for (const Format format : float_formats) {
    for (const Element element : {Element::f32, Element::f16, Element::bf16}) {
      for (const std::size_t misalign : {0U, 1U, 4U}) {
        expect_exact(format, {2, 6, 29}, {.element = element, .misalign = misalign});
        expect_exact(format, {5, 12, 40}, {.element = element, .misalign = misalign});
      }
    }
  }
}

TEST_P(Dense, SplitsALongK) {
  EXPECT_GE(expect_exact(Format::F32, {3, 5, 16400}).tile.split_k, 4U);
  EXPECT_GE(expect_exact(Format::F16, {6, 8, 16400}).tile.split_k, 4U);
  EXPECT_GT(expect_exact(Format::BF16, {20, 9, 1100}, {.misalign = 1}).tile.split_k, 1U);
}

TEST_P(Dense, RoundsToNearest) {
  // Terms of one sign, so that cutting bits off would add up to many times the tolerance.
  constexpr std::size_t m = 5, n = 8, k = 4096;
  std::vector<float> x = support::random_floats(m * k, 3);
  std::vector<float> w = support::random_floats(n * k, 4);
  for (float& value : x) value = std::abs(value);
  for (float& value : w) value = std::abs(value);
  for (const Format format : float_formats) {
    const std::vector<float> stored = support::rounded_to(detail::dense_element(format), w);
    EXPECT_TRUE(support::is_product(support::multiply(upload(format, w, k), x, m), x, stored, k,
                                    format == Format::BF16 ? 0x1p-7 : 0x1p-9))
        << name(format);
  }
}

TEST_P(Dense, KeepsTheRangeOfFloatsAgainstHalves) {
  constexpr std::size_t m = 6, n = 8, k = 40;
  constexpr std::array<float, m> sizes{0x1p100F, 0x1p-100F, 0x1p17F, 0x1p-130F, 0, 1};
  std::vector<float> x = whole_numbers(m * k, 5);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] *= sizes[i / k];
  const std::vector<float> w = whole_numbers(n * k, 6);
  EXPECT_TRUE(support::is_product(support::multiply(upload(Format::F16, w, k), x, m), x, w, k, 0));
}

TEST_P(Dense, ConfinesNonFiniteValuesToTheirRow) {
  constexpr std::size_t n = 9, k = 43;
  for (const Format format : float_formats) {
    const cuda::Weights w = upload(format, whole_numbers(n * k, 7), k);
    for (const std::size_t m : {4U, 7U}) {
      std::vector<float> x = whole_numbers(m * k, 8);
      x[k] = std::bit_cast<float>(0x7FFF'FFFF);
      x[3 * k - 1] = std::numeric_limits<float>::infinity();
      const std::vector<float> y = support::multiply(w, x, m);
      for (std::size_t i = 0; i < y.size(); ++i)
        EXPECT_EQ(std::isfinite(y[i]), i / n != 1 && i / n != 2) << name(format) << ' ' << i;
    }
  }
}

TEST_P(Dense, AppliesTheScaleAndStrideOfAView) {
  constexpr std::size_t n = 7, k = 21;
  for (const Format format : float_formats) {
    const std::size_t stride = (k + 2) * format_info(format)->block_bytes;
    const std::vector<std::byte> bytes = support::random_weights(format, n, k + 2, 9);
    const WeightsView view{format, bytes, n, k, stride, 0.25F};
    std::vector<float> expected(n * k);
    ASSERT_OK(dequantize(view, {expected.data(), n, k}));
    const auto w = cuda::Weights::upload(device(), view);
    ASSERT_OK(w.status());
    EXPECT_EQ(support::dequantized(*w), expected);
    EXPECT_EQ(support::dequantized(*w, 1), expected);
    for (const std::size_t m : {1U, 5U}) {
      const std::vector<float> x = whole_numbers(m * k, 10);
      EXPECT_TRUE(support::is_product(support::multiply(*w, x, m), x, expected, k, 0x1p-9));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, DenseOnEverySm, support::every_sm(), support::sm_name);
INSTANTIATE_TEST_SUITE_P(, Dense, support::sms({Sm::sm75, Sm::sm90a}), support::sm_name);

}  // namespace
}  // namespace bitmill
