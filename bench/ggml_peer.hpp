#pragma once

#include <string>

#include "workload.hpp"

namespace bitmill::bench {

/// Its version, or an empty string for a build without vector code, which is no baseline for speed.
std::string describe_ggml();

/// Empty for a format that ggml does not multiply.
Pass ggml_pass(const Workload& workload);

}  // namespace bitmill::bench
