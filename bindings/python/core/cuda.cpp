// Weights on a card. The caller brings the stream and the workspace, as PyTorch has its own of
// both.
#include <bitmill/cuda.hpp>

#include "arrays.hpp"
#include "matrix.hpp"

namespace bitmill::python {
namespace {

constexpr int card = nb::device::cuda::value;

template <class T>
using OnCard = nb::ndarray<T, nb::c_contig, nb::device::cuda>;

cuda::Weights upload(const Matrix& matrix, int ordinal) {
  const cuda::Device device = must(cuda::Device::open({ordinal}));
  const Matrix plain = matrix.unpacked();
  if (const auto* const view = std::get_if<WeightsView>(&plain.value))
    return must(cuda::Weights::upload(device, *view));
  return must(cuda::Weights::upload(device, std::get<TernaryWeights>(plain.value)));
}

cuda::Projection projection_of(const cuda::Weights& w, const Out& y,
                               const std::optional<OnCard<const float>>& bias) {
  return {.w = w, .y = Array(y, card).output(), .bias = span_of(bias)};
}

std::size_t workspace_for(const cuda::Weights& w, const Out& y,
                          const std::optional<OnCard<const float>>& bias,
                          std::string_view activations) {
  const std::size_t m = y.size() / std::max<std::size_t>(w.rows(), 1);
  return must(cuda::workspace_bytes(m, {projection_of(w, y, bias)}, options_named(activations)));
}

void multiply_on_card(const cuda::Weights& w, const In& x, const Out& y,
                      const std::optional<OnCard<const float>>& bias, std::string_view activations,
                      const OnCard<std::uint8_t>& workspace, std::uintptr_t stream) {
  Array array(x, card);
  static_cast<void>(array.output());  // which refuses the strides that input() would copy
  const cuda::Execution on{reinterpret_cast<cuda::Stream>(stream),
                           std::as_writable_bytes(span_of(workspace))};
  must(cuda::matmul(on, array.input<cuda::AnyInput>(), {projection_of(w, y, bias)},
                    options_named(activations)));
}

void gather_on_card(const cuda::Weights& w, const OnCard<const std::int32_t>& ids, const Out& out,
                    std::uintptr_t stream) {
  must(cuda::gather_rows(reinterpret_cast<cuda::Stream>(stream), w, span_of(ids),
                         Array(out, card).output()));
}

}  // namespace

void add_cuda(nb::module_& module) {
  nb::class_<cuda::Weights>(module, "Uploaded")
      .def("workspace_bytes", workspace_for)
      .def("matmul", multiply_on_card, WithoutGil())
      .def("gather", gather_on_card, WithoutGil());
  module.def("upload", upload, WithoutGil());
}

}  // namespace bitmill::python
