// Weights that are stored in another order or basis than X.
#include "cuda/engine/layers.hpp"

namespace bitmill::support::engine {
namespace {

constexpr Kind reordered{.name = "A4_128", .format = Format::A4_128, .reordered = true};
constexpr Kind rotated{
    .name = "PTQ1_0", .format = Format::PTQ1_0, .reordered = true, .hadamard = 128};
constexpr Kind rotated_floats{.name = "F32", .format = Format::F32, .hadamard = 1024};

using Transforms = OnGpu;

TEST_P(Transforms, AreAppliedForEachProjectionAndGate) {
  const Layer a(device(), reordered, 32, 1024, 1), b(device(), reordered, 32, 1024, 2),
      c(device(), rotated, 32, 1024), d(device(), rotated_floats, 32, 1024),
      plain(device(), q4_0, 32, 1024);
  for (const std::size_t m : {1U, 20U}) {
    expect_right(
        {.m = m,
         .recipes =
             {{.w = &a, .gate = &a}, {.w = &plain}, {.w = &b, .gate = &a}, {.w = &c}, {.w = &d}},
         .x = gpu::Element::bf16,
         .misalign = 2});
  }
}

TEST_P(Transforms, FitTheWorkspaceOfAPlan) {
  const Layer layer(device(), rotated, 24, 640);
  for (const std::size_t m : {1U, 20U}) {
    const std::vector<float> x = random_floats(m * 640, 2);
    EXPECT_TRUE(is_product(multiply(layer.w, x, m), x, layer.values, 640, 0x1p-8));
  }
}

TEST_P(Transforms, ServeExperts) {
  const Layer w(device(), reordered, 3 * 16, 256, 1), other(device(), reordered, 3 * 16, 256, 2);
  for (const Activations activations : {Activations::automatic, Activations::f32}) {
    for (const std::vector<std::int32_t>& ids : {std::vector{2, 0}, {2, 0, 1, -1, 0, 0, 1, 2}})
      expect_right({ids.size() / 2,
                    {{.w = &w}, {.w = &other}},
                    {activations},
                    3,
                    2,
                    ids,
                    gpu::Element::f16});
  }
}

TEST_P(Transforms, AreRefusedWhereTheyCannotBeApplied) {
  const Layer layer(device(), reordered, 16, 256);
  const DeviceMatrix out(16, 256);
  EXPECT_TRUE(
      refused(slice_cols(layer.w, 0, 128).status(), {"transform"}, StatusCode::unsupported));
  EXPECT_TRUE(refused(cuda::dequantize(nullptr, layer.w, out.view<float>()), {"transform"},
                      StatusCode::unsupported));

  const std::vector<std::byte> bytes(2 * 16384);
  const WeightsView wide{
      .format = Format::F16, .bytes = bytes, .rows = 1, .cols = 16384, .transform = {{}, 16384}};
  EXPECT_TRUE(
      refused(cuda::Weights::upload(device(), wide).status(), {"8192"}, StatusCode::unsupported));
}

INSTANTIATE_TEST_SUITE_P(, Transforms, sms({gpu::Sm::sm80, gpu::Sm::sm90a}), sm_name);

}  // namespace
}  // namespace bitmill::support::engine
