#pragma once

#include <bitmill/gpu/ternary_kernels.hpp>
#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

#include "cuda/fixture.hpp"
#include "support/ternary_reference.hpp"

namespace bitmill::support {

/// Trits on the host and on the device.
struct Uploaded {
  Trits trits;
  Result<cuda::Weights> w;

  Uploaded(const cuda::Device& device, Trits values, const TernaryConfig& config = {})
      : trits(std::move(values)), w(cuda::Weights::upload(device, *trits.weights(config))) {}

  gpu::Plan plan(std::size_t m, const MatmulOptions& options) const {
    const auto made = cuda::plan(*w, m, gpu::Element::f32, options);
    EXPECT_TRUE(succeeded(made.status()));
    return made.ok() ? *made : gpu::Plan{};
  }

  /// Holds the product of `m` tokens to the CPU's definition. They repeat those of `x`, so that a
  /// large M costs the reference nothing.
  testing::AssertionResult multiplies(const std::vector<float>& x, std::size_t m,
                                      const Call& call) const {
    if (!w.ok()) return succeeded(w.status());
    const std::size_t period = x.size() / trits.cols;
    std::vector<float> tokens;
    while (tokens.size() < m * trits.cols) tokens.insert(tokens.end(), x.begin(), x.end());
    tokens.resize(m * trits.cols);
    const std::vector<float> y = multiply(*w, tokens, m, call);

    const gpu::Plan made = plan(m, call.options);
    const bool narrowed =
        call.element == gpu::Element::f32 && detail::gpu_ternary::kernels[made.variant].encoding ==
                                                 detail::gpu_ternary::Encoding::halves;
    const std::size_t first = std::min(m, period) * trits.rows;
    auto result = is_product(std::span(y).first(first), rounded_to(call.element, x), trits,
                             call.options, narrowed ? 0x1p-11 + 4e-6 : 4e-6);
    if (result && std::memcmp(y.data(), y.data() + first, (y.size() - first) * sizeof(float)) != 0)
      result = testing::AssertionFailure() << "equal tokens gave different rows";
    return result << " (" << made.kernel << ", " << name(call.options.activations) << ", M = " << m
                  << ", N = " << trits.rows << ", K = " << trits.cols << ")";
  }

  /// The same for random tokens. Their period is prime to every tile's width.
  testing::AssertionResult multiplies(std::size_t m, const Call& call) const {
    return multiplies(random_floats(std::min<std::size_t>(m, 7) * trits.cols, 5), m, call);
  }
};

/// Weights that have both sparse forms.
inline Trits sparse_trits(std::size_t n, std::size_t k) { return random_trits(n, k, 0.93, 0.6, 3); }

/// Every kernel that can be forced, with each kind of activations that it takes.
inline std::vector<MatmulOptions> every_choice() {
  std::vector<MatmulOptions> all{{Activations::ternary, 0.5F, TernaryKernel::popcount}};
  for (const TernaryKernel kernel :
       {TernaryKernel::dense, TernaryKernel::plane_skipping, TernaryKernel::index_lists}) {
    for (const Activations activations :
         {Activations::f32, Activations::int8, Activations::ternary})
      all.push_back({activations, 0.5F, kernel});
  }
  return all;
}

}  // namespace bitmill::support
