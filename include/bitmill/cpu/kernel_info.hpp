#pragma once

#include <string>
#include <string_view>

#include "bitmill/core/options.hpp"
#include "bitmill/cpu/isa.hpp"

namespace bitmill {

/// The kernel that a product runs on.
struct KernelInfo {
  Isa isa;
  Activations activations;  ///< Never `automatic`.
  std::string_view method;  ///< "streaming", "blocked", or the name of a TernaryKernel.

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
