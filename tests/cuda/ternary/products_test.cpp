// The ternary CUDA kernels against the CPU's definition: equal for `int8` and `ternary`.

#include <algorithm>
#include <cmath>
#include <limits>

#include "cuda/ternary/ternary_fixture.hpp"

namespace bitmill::support {
namespace {

using namespace detail::gpu_ternary;
using gpu::Sm;

Trits all_ones(std::size_t n, std::size_t k) { return {n, k, std::vector<std::int8_t>(n * k, 1)}; }

/// The options that lead to a kernel.
std::vector<MatmulOptions> choices_for(const Kernel& kernel) {
  if (kernel.encoding == Encoding::planes)
    return {{Activations::ternary, 0.5F, TernaryKernel::popcount}};
  const TernaryKernel forced = kernel.source == Source::dense   ? TernaryKernel::dense
                               : kernel.source == Source::tiles ? TernaryKernel::plane_skipping
                                                                : TernaryKernel::index_lists;
  if (kernel.encoding != Encoding::bytes) return {{Activations::f32, 0, forced}};
  return {{Activations::int8, 0, forced}, {Activations::ternary, 0.5F, forced}};
}

class TernaryKernels : public OnGpu {};

TEST_P(TernaryKernels, EachInTheTableIsRight) {
  const gpu::Target& target = device().target();
  // With and without cp.async, more steps than any pipeline has stages.
  const std::size_t k = target.sm == Sm::sm75 || target.sm == Sm::sm90 ? 1200 : 250;
  const Uploaded dense(device(), random_trits(141, k, 0.3, 0, 1));
  const Uploaded tiles(device(), random_trits(141, k, 0.3, 0.6, 2));
  const Uploaded lists(device(), random_trits(141, k, 0.96, 0, 3));

  for (unsigned variant = 0; variant < kernels.size(); ++variant) {
    const Kernel& kernel = kernels[variant];
    if (kernel.tiled() && kernel.encoding == Encoding::planes && !target.native_bit_mma) continue;
    if (kernel.stages * kernel.stage_bytes() > target.shared_bytes) continue;
    const Uploaded& w = kernel.source == Source::dense   ? dense
                        : kernel.source == Source::tiles ? tiles
                                                         : lists;
    // The largest tiles are for problems that give every multiprocessor one.
    const bool largest = kernel.tokens > 64 || kernel.rows > 128;
    const std::size_t groups = largest ? target.multiprocessors : 1;
    const std::size_t m = groups * kernel.tokens - (kernel.fused() ? 0 : 3);
    for (const MatmulOptions& options : choices_for(kernel)) {
      EXPECT_EQ(w.plan(m, options).variant, variant);
      EXPECT_TRUE(w.multiplies(m, {options}));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TernaryKernels, every_sm(), sm_name);

class TernaryProducts : public OnGpu {};

TEST_P(TernaryProducts, HaveRaggedEdges) {
  for (const std::size_t n : {1U, 7U, 9U, 17U}) {
    const Uploaded w(device(), sparse_trits(n, 288 + n));
    for (const std::size_t m : {1U, 3U, 17U, 33U}) {
      for (const MatmulOptions& options : every_choice()) EXPECT_TRUE(w.multiplies(m, {options}));
    }
  }
}

TEST_P(TernaryProducts, TakeAnyK) {
  for (const std::size_t k : {1U, 7U, 31U, 33U, 128U, 129U, 256U, 257U}) {
    const Uploaded w(device(), random_trits(18, k, 0.2, 0, 1));
    for (const std::size_t m : {1U, 2U, 5U, 18U}) {
      for (const auto activations : {Activations::f32, Activations::int8, Activations::ternary})
        EXPECT_TRUE(w.multiplies(m, {{activations, 0.25F}}));
    }
  }
}

TEST_P(TernaryProducts, TakeEveryTypeOfXAtAnyAlignment) {
  const Uploaded w(device(), sparse_trits(21, 328));
  for (const auto element : {gpu::Element::f32, gpu::Element::f16, gpu::Element::bf16}) {
    for (const std::size_t misalign : {0U, 1U, 4U}) {
      for (const MatmulOptions& options : every_choice()) {
        for (const std::size_t m : {2U, 19U})
          EXPECT_TRUE(w.multiplies(m, {options, element, misalign})) << "off by " << misalign;
      }
    }
  }
}

TEST_P(TernaryProducts, RoundSeveralTokensABlockForIndexLists) {
  const Uploaded w(device(), sparse_trits(17, 300));
  for (const std::size_t team : {2U, 16U}) {
    const std::size_t m = 2 * team * device().target().multiprocessors + 1;
    for (const auto activations : {Activations::f32, Activations::int8, Activations::ternary})
      EXPECT_TRUE(w.multiplies(m, {{activations, 0.5F, TernaryKernel::index_lists}}));
  }
}

TEST_P(TernaryProducts, TakeEmptyAndUnevenBands) {
  constexpr std::size_t k = 900;
  Trits uneven{200, k};
  const Uploaded zeros(device(), uneven);
  std::fill_n(&uneven.values[37 * k], k, -1);
  uneven.values.back() = 1;
  const Uploaded few(device(), uneven);
  for (const MatmulOptions& options : every_choice()) {
    for (const std::size_t m : {1U, 5U}) {
      EXPECT_TRUE(zeros.multiplies(m, {options}));
      EXPECT_TRUE(few.multiplies(m, {options}));
    }
  }
}

TEST_P(TernaryProducts, KeepNonFiniteValuesToTheirRow) {
  constexpr std::size_t n = 20;
  constexpr std::size_t k = 300;
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Trits trits = sparse_trits(n, k);
  for (std::size_t row = 0; row < n; ++row) std::fill_n(&trits.values[row * k + 288], 12, 0);
  const Uploaded w(device(), trits);

  for (const MatmulOptions& options : every_choice()) {
    for (const std::size_t m : {2U, 18U}) {
      const std::vector<float> x = random_floats(m * k, 1);
      const std::vector<float> clean = multiply(*w.w, x, m, {options});
      // Padding points at column 0, and no weight at the last.
      for (const auto& [col, value] : {std::pair{0U, -infinity}, {299U, std::nanf("")}}) {
        std::vector<float> spoilt = x;
        spoilt[k + col] = value;
        const std::vector<float> y = multiply(*w.w, spoilt, m, {options});
        for (std::size_t at = 0; at < y.size(); ++at) {
          ASSERT_TRUE(at / n == 1 ? !std::isfinite(y[at]) : y[at] == clean[at])
              << w.plan(m, options).kernel << " gave " << y[at] << " at " << at;
        }
      }
    }
  }
}

TEST_P(TernaryProducts, TakeTokensOfAnyMagnitude) {
  constexpr std::size_t k = 200;
  const Uploaded w(device(), sparse_trits(16, k));
  for (const float factor : {0.0F, -0.0F, 1e-30F, 1e6F, 1e36F}) {
    std::vector<float> x = random_floats(k, 2);
    for (float& value : x) value *= factor;
    for (MatmulOptions options : every_choice()) {
      options.ternary_threshold = 0;
      for (const std::size_t m : {1U, 3U}) EXPECT_TRUE(w.multiplies(x, m, {options})) << factor;
    }
  }
}

TEST_P(TernaryProducts, GiveKnownAnswers) {
  const auto expect = [&](std::size_t k, float x, MatmulOptions options, float answer) {
    const Uploaded w(device(), all_ones(1, k));
    for (const std::size_t m : {1U, 2U, 3U, 17U})
      EXPECT_EQ(multiply(*w.w, std::vector(m * k, x), m, {options}), std::vector(m, answer));
  };
  for (const auto activations : {Activations::f32, Activations::int8, Activations::ternary}) {
    expect(4096, 127, {activations}, 520'192);
    expect(288, -127, {activations}, -36'576);
    expect(1, 0x1p127F, {activations == Activations::int8 ? Activations::f32 : activations},
           0x1p127F);
  }
  expect(32, 0x1p-127F, {Activations::f32}, 0x1p-122F);
  expect(32, 0x1p-127F, {Activations::ternary}, 0x1p-122F);
  expect(32, 1e-38F, {Activations::int8}, 0);
  expect(32, 0.5F, {Activations::ternary, 0.5F}, 0);  // the threshold itself is not beyond
}

TEST_P(TernaryProducts, GiveTheSameBitsOnEveryKernelOverAWideRange) {
  constexpr std::size_t k = 3000;
  const Uploaded w(device(), sparse_trits(16, k), {.block_size = 96});
  std::vector<float> x = random_floats(17 * k, 4);
  for (std::size_t i = 0; i < x.size(); ++i) x[i] = std::ldexp(x[i], static_cast<int>(i % 61) - 30);
  for (const MatmulOptions& options : every_choice()) {
    if (options.activations == Activations::f32) continue;
    const MatmulOptions automatic{options.activations, options.ternary_threshold};
    std::vector<float> y = multiply(*w.w, x, 17, {options});
    EXPECT_EQ(y, multiply(*w.w, x, 17, {automatic}));
    y.resize(16);
    EXPECT_EQ(y, multiply(*w.w, x, 1, {options}));
  }
}

// With and without cp.async and the 1-bit mma.
INSTANTIATE_TEST_SUITE_P(, TernaryProducts, sms({Sm::sm75, Sm::sm90}), sm_name);

class TernaryLaunches : public OnGpu {};

TEST_P(TernaryLaunches, AreRightAtEveryBlockAndTileSize) {
  for (const auto [block_size, tile_size] :
       {std::array<std::size_t, 2>{32, 64}, {96, 1}, {192, 4}, {1024, 1}, {1024, 1 << 20}}) {
    const Uploaded w(device(), sparse_trits(100, 1500),
                     {.tile_size = tile_size, .block_size = block_size});
    for (const MatmulOptions& options : every_choice()) {
      for (const std::size_t m : {2U, 9U})
        EXPECT_TRUE(w.multiplies(m, {options})) << block_size << " threads";
    }
  }
}

TEST_P(TernaryLaunches, SplitALongKAndCrossSegments) {
  const Uploaded w(device(), sparse_trits(19, 50'001), {.block_size = 64});
  for (const MatmulOptions& options : every_choice()) {
    for (const std::size_t m : {1U, 17U}) {
      if (options.ternary_kernel != TernaryKernel::popcount) {
        EXPECT_GT(w.plan(m, options).tile.split_k, 1U) << w.plan(m, options).kernel << ", " << m;
      }
      EXPECT_TRUE(w.multiplies(m, {options}));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TernaryLaunches, sms({Sm::sm90}), sm_name);

class LargeTernaryProducts : public OnGpu {
  std::size_t multiprocessors() const override { return 1; }  // so that nothing else splits K
};

TEST_P(LargeTernaryProducts, DoNotOverflow) {
  constexpr std::size_t k = 270'000;  // 64 * 127 * K is past 2^31
  const Uploaded w(device(), all_ones(1, k), {.block_size = 32});
  EXPECT_TRUE(w.multiplies(std::vector(k, 127.0F), 17, {{Activations::int8}}));
}

TEST_P(LargeTernaryProducts, CoverAVocabulary) {
  const Uploaded w(device(), random_trits(151'669, 8, 0.3, 0, 1));
  for (const std::size_t m : {1U, 17U})
    EXPECT_TRUE(w.multiplies(random_floats(8, 1), m, {{Activations::int8}}));
}

INSTANTIATE_TEST_SUITE_P(, LargeTernaryProducts, sms({Sm::sm90}), sm_name);

}  // namespace
}  // namespace bitmill::support
