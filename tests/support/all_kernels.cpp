#include "support/kernels.hpp"
#include "support/library.hpp"

namespace bitmill::support {

std::vector<FormatInfo> compiled_formats() { return {formats().begin(), formats().end()}; }

Status multiply(Context& context, BatchView<const float> x, const WeightsView& w,
                BatchView<float> y, Activations activations) {
  return matmul(context, x, w, y, {activations});
}

Status multiply(Context& context, BatchView<const float> x, const PackedWeights& w,
                BatchView<float> y, Activations activations) {
  return matmul(context, x, w, y, {activations});
}

}  // namespace bitmill::support
