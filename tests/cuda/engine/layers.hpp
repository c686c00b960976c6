// Projections on a device, beside the same ones in doubles on the host.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cuda/fixture.hpp"
#include "forced.hpp"

namespace bitmill::support::engine {

struct Kind {
  const char* name;
  Format format;
  Activations activations = Activations::automatic;
  double zeros = 0;        ///< If it is not 0, these are TernaryWeights with this share of them.
  bool reordered = false;  ///< Whether their transform has columns, which depend on the seed.
  std::size_t hadamard = 0;
};

inline constexpr Kind q4_k{"Q4_K", Format::Q4_K};
inline constexpr Kind q6_k{"Q6_K", Format::Q6_K};
inline constexpr Kind q4_0{"Q4_0", Format::Q4_0};
inline constexpr Kind q8_0{"Q8_0", Format::Q8_0};
inline constexpr Kind bf16{"BF16", Format::BF16};
inline constexpr Kind trits{"ternary", Format::F32, Activations::automatic, 0.4};

/// Between them, every family of kernels.
inline constexpr Kind kinds[] = {q4_k,
                                 q4_0,
                                 {"Q4_0 by int8", Format::Q4_0, Activations::int8},
                                 bf16,
                                 trits,
                                 {"ternary by int8", Format::F32, Activations::int8, 0.4},
                                 {"sparse ternary", Format::F32, Activations::automatic, 0.98}};

/// Random weights, whose products with `exact_tokens` are about 1 in size.
struct Layer {
  /// With `scaled_experts`, each of so many has a scale of its own if the kind allows it.
  Layer(const cuda::Device& device, const Kind& kind, std::size_t n, std::size_t k,
        unsigned seed = 1, std::size_t scaled_experts = 0);

  cuda::Weights w;
  std::vector<float> values;
};

/// Rows of X that every kernel takes without rounding. A row does not depend on `m`.
std::vector<float> exact_tokens(std::size_t m, std::size_t k);

/// A projection, whose spans are filled with random values.
struct Recipe {
  const Layer* w;
  const Layer* gate = nullptr;
  GateRows gate_rows = GateRows::none;
  Nonlinearity nonlinearity = Nonlinearity::automatic;
  bool terms = false;  ///< Whether it has a scale, and all the spans that it may have.
  bool accumulate = false;
  bool summed = false;
  gpu::Element y = gpu::Element::f32;
};

struct Trial {
  std::size_t m;  ///< The rows of X.
  std::vector<Recipe> recipes;
  MatmulOptions options = {};
  std::size_t experts = 0;
  std::size_t slots = 0;
  std::vector<std::int32_t> ids = {};
  gpu::Element x = gpu::Element::f32;
  std::size_t misalign = 0;
  detail::cu::Chooser choose = {};
};

/// Runs it in a workspace of the size that `workspace_bytes` gives, and fails the test unless every
/// Y is right. It returns them, one after another.
std::vector<float> expect_right(const Trial& trial);

}  // namespace bitmill::support::engine
