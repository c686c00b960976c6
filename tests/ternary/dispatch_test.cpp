// Choosing, querying and forcing a ternary kernel, and what the front door refuses.

#include <cmath>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "bitmill/cpu/driver/context_state.hpp"
#include "support/random_data.hpp"
#include "support/random_trits.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::dispatch_test {
namespace {

constexpr std::size_t m = 3, n = 64, k = 4096;

static_assert(TernaryKernelPolicy<DenseKernel> && TernaryKernelPolicy<PopcountKernel> &&
              TernaryKernelPolicy<PlaneSkippingKernel> && TernaryKernelPolicy<IndexListKernel> &&
              TernaryKernelPolicy<TableKernel> && !TernaryKernelPolicy<int>);

struct TernaryDispatch : OnIsa {
  void SetUp() override { start(supported_isas().back()); }

  static TernaryWeights weights(double zeros, double empty_tiles,
                                const TernaryConfig& config = {}) {
    return *random_trits(n, k, zeros, empty_tiles, 1).weights(config);
  }

  std::string_view choice(const TernaryWeights& w, std::size_t tokens, Activations activations) {
    return which_kernel(context(), tokens, w, {activations})->method;
  }

  /// Makes the call, and checks that Y is untouched if it fails.
  Status call(const TernaryWeights& w, MatmulOptions options = {}) {
    output.assign(m * n, 7);
    Status status = matmul(context(), x, w, {output.data(), m, n}, options);
    EXPECT_TRUE(status.ok() || output == std::vector<float>(m * n, 7));
    return status;
  }

  std::vector<float> input = random_floats(m * k, 2);
  std::vector<float> output;
  MatrixView<const float> x{input.data(), m, k};
};

TEST_F(TernaryDispatch, FollowsTheZerosAndTheBatch) {
  EXPECT_EQ(choice(weights(0.4, 0), 512, Activations::int8), "dense");
  EXPECT_EQ(choice(weights(0.4, 0), 512, Activations::f32), "dense");
  const detail::TernaryTuning& tuning = detail::host_tuning().ternary;
  const auto& costs = detail::is_avx512(context().isa()) ? tuning.wide : tuning.narrow;
  // Some dot products beat counting.
  const auto& bytes = detail::has_quad_dots(context().isa()) ? costs.bytes : costs.byte_pairs;
  EXPECT_EQ(choice(weights(0.4, 0), 512, Activations::ternary),
            costs.bits.token < bytes.token ? "popcount" : "dense");
  EXPECT_EQ(choice(weights(0.4, 0.75), 1, Activations::int8), "plane_skipping");
  EXPECT_EQ(choice(weights(0.4, 0.75), 512, Activations::int8), "plane_skipping");
  EXPECT_EQ(choice(weights(0.95, 0), 512, Activations::f32), "index_lists");
  EXPECT_EQ(choice(weights(0.95, 0), 1, Activations::int8), "dense");
  EXPECT_EQ(which_kernel(context(), 1, weights(0.4, 0))->activations, Activations::f32);
}

TEST_F(TernaryDispatch, BuildsTablesForManyTokensAndManyRows) {
  const auto tall = *random_trits(4096, 64, 0.4, 0, 1).weights();
  EXPECT_EQ(choice(tall, 512, Activations::f32), "tables");
  EXPECT_EQ(choice(tall, 2, Activations::f32), "dense");
}

TEST_F(TernaryDispatch, FollowsTheConfig) {
  EXPECT_EQ(choice(weights(0.95, 0, {.sparsity_threshold = 0.96}), 512, Activations::f32), "dense");
  EXPECT_EQ(choice(weights(0.7, 0, {.sparsity_threshold = 0.6}), 512, Activations::f32),
            "index_lists");
  EXPECT_EQ(choice(weights(0, 0.5), 512, Activations::f32), "plane_skipping");
  EXPECT_EQ(choice(weights(0, 0.5, {.enable_plane_skipping = false}), 512, Activations::f32),
            "dense");
  EXPECT_EQ(choice(weights(0, 0.5, {.enable_dim_metadata = false}), 512, Activations::f32),
            "dense");
  EXPECT_EQ(choice(weights(0, 0.5, {.metadata_chunk_size = 65536}), 512, Activations::f32),
            "dense");
}

TEST_F(TernaryDispatch, RefusesAKernelWithoutItsData) {
  const auto w = weights(0.4, 0, TernaryConfig::dense_model());
  const auto forcing = [](TernaryKernel kernel) { return MatmulOptions{.ternary_kernel = kernel}; };
  EXPECT_TRUE(refused(call(w, forcing(TernaryKernel::index_lists)),
                      {"index_lists", "sparsity_threshold", "0.5"}));
  EXPECT_TRUE(refused(call(w, forcing(TernaryKernel::plane_skipping)), {"enable_plane_skipping"}));
  EXPECT_TRUE(refused(call(w, forcing(TernaryKernel::popcount)), {"popcount", "f32"}));
  EXPECT_TRUE(refused(call(w, forcing(TernaryKernel{9})), {"9"}));
  EXPECT_TRUE(refused(which_kernel(context(), 1, w, forcing(TernaryKernel::index_lists)).status(),
                      {"index_lists"}));
}

TEST_F(TernaryDispatch, APolicyGivesTheAutomaticResult) {
  const auto w = weights(0.9, 0.5);
  const MatmulOptions options{Activations::ternary, 0.3F};
  ASSERT_OK(call(w, options));
  const auto with = [&]<class Kernel>(Kernel) {
    std::vector<float> y(m * n);
    EXPECT_TRUE(succeeded(matmul<Kernel>(context(), x, w, {y.data(), m, n}, options)));
    return y;
  };
  EXPECT_EQ(with(DenseKernel()), output);
  EXPECT_EQ(with(PopcountKernel()), output);
  EXPECT_EQ(with(PlaneSkippingKernel()), output);
  EXPECT_EQ(with(IndexListKernel()), output);
  EXPECT_EQ(with(TableKernel()), output);

  const MatrixView<float> y{output.data(), m, n};
  EXPECT_TRUE(refused(matmul<IndexListKernel>(context(), x, weights(0.4, 0), y), {"no lists"}));
  EXPECT_TRUE(
      refused(matmul<DenseKernel>(context(), x, w, y, {.ternary_kernel = TernaryKernel::popcount}),
              {"popcount", "dense"}));
}

TEST_F(TernaryDispatch, RefusesBadArguments) {
  auto w = weights(0.4, 0);
  EXPECT_TRUE(
      refused(call(w, {Activations::ternary, -1}), {"ternary_threshold", "negative", "-1"}));
  EXPECT_TRUE(refused(call(w, {Activations::ternary, NAN}), {"ternary_threshold", "finite"}));
  EXPECT_TRUE(refused(call(w, {Activations{9}}), {"9"}));
  x.cols = 4000;
  EXPECT_TRUE(refused(call(w), {"4000", "4096"}));
}

TEST_F(TernaryDispatch, RefusesBadPlanes) {
  const auto w = random_trits(2, 40, 0, 0, 1).weights();
  std::vector<std::uint32_t> plus{1, 1};
  std::vector<std::uint32_t> minus{2, 2};
  std::vector<std::int32_t> sums(2);
  const auto sum = [&](std::size_t rows, std::size_t cols) {
    return matmul_sums<PopcountKernel>(context(), {plus, minus, rows, cols}, *w,
                                       {sums.data(), 1, 2});
  };
  ASSERT_OK(sum(1, 40));
  EXPECT_TRUE(refused(sum(1, 41), {"41", "40"}));
  EXPECT_TRUE(refused(sum(2, 40), {"4 words", "2"}));
  EXPECT_TRUE(refused(matmul_sums(context(), {plus, minus, 1, 40}, *w,
                                  {reinterpret_cast<std::int32_t*>(minus.data()), 1, 2}),
                      {"overlaps"}));
  minus[1] = 3;
  EXPECT_TRUE(refused(sum(1, 40), {"overlap", "column 32"}));
  minus[1] = 256;
  EXPECT_TRUE(refused(sum(1, 40), {"padding"}));
}

TEST_F(TernaryDispatch, EmptyProductsSucceed) {
  ASSERT_OK(matmul(context(), {nullptr, 0, k}, weights(0.4, 0), {nullptr, 0, n}));
  ASSERT_OK(matmul(context(), x, *TernaryWeights::quantize({nullptr, 0, k}), {nullptr, m, 0}));
  x.cols = 0;
  ASSERT_OK(call(*TernaryWeights::quantize({nullptr, n, 0})));
  EXPECT_EQ(output, std::vector<float>(m * n, 0));
}

}  // namespace
}  // namespace bitmill::support::dispatch_test
