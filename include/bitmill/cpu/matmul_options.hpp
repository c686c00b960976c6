#pragma once

#include <string>
#include <string_view>

#include "bitmill/cpu/isa.hpp"

namespace bitmill {

/// What X is rounded to before it is multiplied.
enum class Activations {
  automatic,  ///< `int8` for block formats, `f32` for float formats.
  f32,        ///< Not rounded.
  int8,       ///< Symmetric, with one scale for each block of the weights' format.
  ternary,    ///< For ternary planes; weights in a GGUF format refuse it.
};

struct MatmulOptions {
  Activations activations = Activations::automatic;
  float ternary_threshold = 0;  ///< Read only with Activations::ternary.
};

constexpr std::string_view name(Activations activations) {
  switch (activations) {
    case Activations::automatic: return "automatic";
    case Activations::f32: return "f32";
    case Activations::int8: return "int8";
    case Activations::ternary: return "ternary";
  }
  return "unknown";
}

/// The kernel that a product runs on.
struct KernelInfo {
  Isa isa;
  Activations activations;  ///< Never `automatic`.
  std::string_view method;  ///< "streaming" or "blocked".

  /// For example "avx2/int8/streaming".
  std::string name() const {
    return std::string(bitmill::name(isa))
        .append("/")
        .append(bitmill::name(activations))
        .append("/")
        .append(method);
  }
};

}  // namespace bitmill
