// What the kernels' tests multiply with. all_kernels.cpp has every format. family_kernels.cpp has
// one of each family, for the builds that are slow to compile or to run.
#pragma once

#include <bitmill/bitmill.hpp>
#include <vector>

namespace bitmill::support {

std::vector<FormatInfo> compiled_formats();

Status multiply(Context& context, BatchView<const float> x, const WeightsView& w,
                BatchView<float> y, Activations activations);
Status multiply(Context& context, BatchView<const float> x, const PackedWeights& w,
                BatchView<float> y, Activations activations);

}  // namespace bitmill::support
