#include "support/kernels.hpp"

namespace bitmill::support {
namespace {

template <Format... Fs>
struct Formats {
  static std::vector<FormatInfo> list() { return {*format_info(Fs)...}; }

  template <class Weights>
  static Status multiply(Context& context, BatchView<const float> x, Format format,
                         const Weights& w, BatchView<float> y, Activations activations) {
    Status status = detail::invalid_argument("this build leaves out ", name(format));
    ((format == Fs ? void(status = matmul<Fs>(context, x, w, y, {activations})) : void()), ...);
    return status;
  }
};

// Between them they use every vector operation and every branch of the microkernels.
using enum Format;
using Families = Formats<F16, Q5_1, Q8_0, Q4_K, Q6_K, IQ2_XS, IQ3_S, TQ1_0, MXFP4, NVFP4>;

}  // namespace

std::vector<FormatInfo> compiled_formats() { return Families::list(); }

Status multiply(Context& context, BatchView<const float> x, const WeightsView& w,
                BatchView<float> y, Activations activations) {
  return Families::multiply(context, x, w.format, w, y, activations);
}

Status multiply(Context& context, BatchView<const float> x, const PackedWeights& w,
                BatchView<float> y, Activations activations) {
  return Families::multiply(context, x, w.format(), w, y, activations);
}

}  // namespace bitmill::support
