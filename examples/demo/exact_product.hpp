#pragma once

#include <vector>

#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"

namespace demo {

/// X times the dequantized weights in double precision, row-major. `w` is as GgufFile gives it.
bitmill::Result<std::vector<double>> exact_product(bitmill::MatrixView<const float> x,
                                                   const bitmill::WeightsView& w);

}  // namespace demo
