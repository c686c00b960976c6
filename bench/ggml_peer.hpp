#pragma once

#include <string>

#include "workload.hpp"

namespace bitmill::bench {

/// Its version, or an empty string for a build without vector code, which is no baseline for speed.
std::string describe_ggml();

/// Empty for a format that ggml does not multiply.
Pass ggml_pass(const Workload& workload);

/// Stores ternary floats in the peer's own ternary format, `copies` times, and makes their pass
/// with the workload's X and Y. It has a C name so that it can be found in a module.
extern "C" void bitmill_ternary_peer(MatrixView<const float> weights, std::size_t copies,
                                     Workload workload, Pass* pass);

}  // namespace bitmill::bench
