// What uploading TernaryWeights keeps on the device, and what that allows.

#include "cuda/ternary/ternary_fixture.hpp"

namespace bitmill::support {
namespace {

class TernaryUpload : public OnGpu {
 protected:
  static constexpr std::size_t n = 64;
  static constexpr std::size_t k = 4096;

  Uploaded upload(double zeros, double empty_tiles, const TernaryConfig& config = {}) const {
    return {device(), random_trits(n, k, zeros, empty_tiles, 1), config};
  }

  static double bits_a_weight(const Uploaded& uploaded) {
    return 8.0 * static_cast<double>(uploaded.w->memory_bytes()) / (n * k);
  }
};

TEST_P(TernaryUpload, KeepsTheWeights) {
  for (const std::size_t cols : {1U, 130U, 512U}) {
    const Uploaded uploaded(device(), random_trits(35, cols, 0.3, 0.1, 1));
    ASSERT_OK(uploaded.w.status());
    EXPECT_EQ(dequantized(*uploaded.w), uploaded.trits.floats());
    EXPECT_EQ(dequantized(*uploaded.w, 1), uploaded.trits.floats());
  }
}

TEST_P(TernaryUpload, AddsASparseFormOnlyWhereItIsSmall) {
  constexpr double dense = 2 + 32.0 / k;
  EXPECT_EQ(bits_a_weight(upload(0.4, 0)), dense);
  EXPECT_EQ(bits_a_weight(upload(0.4, 0.2)), dense);
  EXPECT_EQ(bits_a_weight(upload(0.85, 0)), dense);  // though the CPU has lists
  EXPECT_EQ(bits_a_weight(upload(0.4, 0.75, TernaryConfig::dense_model())), dense);
  EXPECT_NEAR(bits_a_weight(upload(0, 0.75)), dense + 0.54, 0.06);
  EXPECT_NEAR(bits_a_weight(upload(0.91, 0)), dense + 1.6, 0.1);
  EXPECT_NEAR(bits_a_weight(upload(0.99, 0)), dense + 0.25, 0.03);
}

TEST_P(TernaryUpload, LeadsToTheKernelThatSuitsTheZeros) {
  constexpr MatmulOptions bytes{Activations::int8};
  EXPECT_EQ(upload(0.4, 0).plan(1, bytes).kernel, "ternary/dp4a");
  EXPECT_EQ(upload(0.92, 0).plan(1, bytes).kernel, "ternary/dp4a");
  EXPECT_EQ(upload(0.4, 0.75).plan(1, bytes).kernel, "ternary/skipping_dp4a");
  EXPECT_EQ(upload(0.4, 0.75).plan(512, bytes).kernel, "ternary/skipping_int8_mma");
  EXPECT_EQ(upload(0.99, 0).plan(1, bytes).kernel, "ternary/int8_lists");
  EXPECT_EQ(upload(0.99, 0).plan(512, {}).kernel, "ternary/f16_lists");
  EXPECT_EQ(upload(0.4, 0, {.block_size = 96}).plan(1, bytes).threads, 96U);
}

TEST_P(TernaryUpload, RefusesAKernelWhoseDataAreMissing) {
  const auto refuses = [](const Uploaded& uploaded, TernaryKernel kernel, std::string_view why) {
    const auto plan = cuda::plan(*uploaded.w, 1, gpu::Element::f32, {Activations::int8, 0, kernel});
    return refused(plan.status(), {why}, StatusCode::unsupported);
  };
  const Uploaded dense = upload(0.4, 0);
  EXPECT_TRUE(refuses(dense, TernaryKernel::plane_skipping, "30% empty tiles"));
  EXPECT_TRUE(refuses(dense, TernaryKernel::index_lists, "90% zeros"));
  const MatmulOptions counting{Activations::int8, 0, TernaryKernel::popcount};
  EXPECT_TRUE(refused(cuda::plan(*dense.w, 1, gpu::Element::f32, counting).status(),
                      {"ternary activations"}));
  EXPECT_TRUE(refuses(dense, TernaryKernel::tables, "only on the CPU"));
  EXPECT_TRUE(refuses(upload(0, 0.9, {.enable_plane_skipping = false}),
                      TernaryKernel::plane_skipping, "enable_plane_skipping"));
  EXPECT_TRUE(refuses(upload(0.95, 0, {.sparsity_threshold = 0.99}), TernaryKernel::index_lists,
                      "sparsity_threshold"));
}

TEST_P(TernaryUpload, TakesEmptyShapes) {
  EXPECT_EQ(multiply(*Uploaded(device(), {3, 0}).w, {}, 2), std::vector(6, 0.0F));
  EXPECT_TRUE(multiply(*Uploaded(device(), {0, 5}).w, std::vector(10, 1.0F), 2).empty());
  EXPECT_TRUE(multiply(*Uploaded(device(), {3, 5}).w, {}, 0).empty());
}

INSTANTIATE_TEST_SUITE_P(, TernaryUpload, sms({gpu::Sm::sm90}), sm_name);

}  // namespace
}  // namespace bitmill::support
