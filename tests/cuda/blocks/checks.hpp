#pragma once

#include <bitmill/gpu/blocks_plan.hpp>
#include <cmath>
#include <vector>

#include "bitmill/formats/dequantize.hpp"
#include "bitmill/formats/quantize.hpp"
#include "cpu/reference.hpp"
#include "cuda/fixture.hpp"
#include "forced.hpp"
#include "rivals.hpp"

namespace bitmill::support {

namespace kernel = detail::block_kernel;

/// With offsets and without, in groups of each kind and none, from a codebook, and interleaved.
inline constexpr std::array some_formats{Format::Q4_0,   Format::Q4_1, Format::Q4_K, Format::Q6_K,
                                         Format::IQ2_XS, Format::Q2_0, Format::NVFP4};

inline constexpr Call int8_call{.options = {Activations::int8}};
inline constexpr Call exact_call{.options = {Activations::f32}};

/// A quarter of what rounding Gaussian X to 8 bits would need.
inline constexpr double half_tolerance = 0x1p-8;

/// Weights on both sides.
class Matrix {
 public:
  /// `view` says all but where the bytes are.
  Matrix(const cuda::Device& device, std::vector<std::byte> bytes, WeightsView view)
      : bytes_(std::move(bytes)),
        view_(with_bytes(view, bytes_)),
        uploaded_(upload(device, view_)) {}

  Matrix(const cuda::Device& device, Format format, std::size_t n, std::size_t k)
      : Matrix(device, random_weights(format, n, k, 1), {format, {}, n, k}) {}

  const WeightsView& view() const { return view_; }
  const cuda::Weights& uploaded() const { return uploaded_; }

  std::vector<float> values() const {
    std::vector<float> out(view_.rows * view_.cols);
    EXPECT_TRUE(succeeded(dequantize(view_, {out.data(), view_.rows, view_.cols})));
    return out;
  }

  gpu::Plan plan(std::size_t m, const Call& call = {}) const {
    const auto planned = cuda::plan(uploaded_, m, call.element, call.options);
    EXPECT_TRUE(succeeded(planned.status()));
    return planned.ok() ? *planned : gpu::Plan{};
  }

  /// All that the planner of the half-precision kernels weighs, however slow.
  std::vector<gpu::Plan> every_half_plan(const gpu::Target& target, std::size_t m) const {
    detail::cu::AllOffers offers;
    const gpu::Problem problem{detail::cu::traits_of(uploaded_), m};
    detail::gpu_halves::Planner(target, problem, offers).offer_all(true);
    return offers.within(INFINITY);
  }

  /// Whether the product with random X is the CPU's, but for the order of its floating-point sums.
  /// Through BF16, each term is off by two roundings to 8 bits instead, and through halves by a few
  /// to 11 bits.
  testing::AssertionResult multiplies(std::size_t m, const Call& call = {}) const {
    const std::size_t k = view_.cols;
    const std::vector<float> x = rounded_to(call.element, activations(m));
    const std::vector<float> y = multiply(uploaded_, x, m, call);
    auto result =
        call.options.activations == Activations::automatic || !format_info(view_.format)->rounds_x
            ? is_product(y, x, values(), k, half_tolerance)
        : plan(m, call).kernel == kernel::decoded
            ? is_product(y, x, values(), k, 0x1p-6)
            : matches(y, reference::multiply({x.data(), m, k}, view_, call.options.activations));
    return result << " for " << name(view_.format) << ", " << m << " x " << view_.rows << " x "
                  << k;
  }

 private:
  /// The CPU rounds some formats' blocks in parts of 32. Giving each part the block's largest
  /// magnitude makes that the same as rounding the whole block.
  std::vector<float> activations(std::size_t m) const {
    std::vector<float> x = random_floats(m * view_.cols, 2);
    const std::size_t size = format_info(view_.format)->block_weights;
    for (std::size_t first = 0; first < x.size(); first += size) {
      const float largest = detail::extreme({&x[first], size});
      for (std::size_t k = 32; k <= size; k += 32) x[first + k - 1 - first / size % 32] = largest;
    }
    return x;
  }

  static WeightsView with_bytes(WeightsView view, std::span<const std::byte> bytes) {
    view.bytes = bytes;
    return view;
  }

  static cuda::Weights upload(const cuda::Device& device, const WeightsView& view) {
    auto uploaded = cuda::Weights::upload(device, view);
    if (!uploaded.ok()) throw std::runtime_error(uploaded.status().message());
    return *std::move(uploaded);
  }

  static testing::AssertionResult matches(const std::vector<float>& y,
                                          const std::vector<reference::Element>& expected) {
    for (std::size_t i = 0; i < y.size(); ++i) {
      if (!(std::abs(y[i] - expected[i].bits) <= 0x1p-21 * expected[i].magnitude)) {
        return testing::AssertionFailure()
               << "element " << i << " is " << y[i] << ", not " << expected[i].bits;
      }
    }
    return testing::AssertionSuccess();
  }

  std::vector<std::byte> bytes_;
  WeightsView view_;
  cuda::Weights uploaded_;
};

}  // namespace bitmill::support
