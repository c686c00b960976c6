// Making weights, and reading them back.
#include "matrix.hpp"

#include <algorithm>

#include "arrays.hpp"
#include "threads.hpp"

namespace bitmill::python {

Matrix Matrix::unpacked() const {
  const auto* const packed = std::get_if<PackedWeights>(&value);
  if (packed == nullptr) return *this;
  const auto memory = std::make_shared<detail::Buffer>();
  must(memory->reserve(unpacked_bytes(*packed)));
  return {must(unpack(*packed, {memory->data(), memory->size()})), memory};
}

namespace {

Matrix pack_view(const WeightsView& view) {
  return {with_context([&](Context& context) { return must(pack(context, view)); })};
}

Matrix from_blocks(std::string_view format, const Flat<const std::uint8_t>& blocks,
                   std::size_t rows, std::size_t cols, float scale,
                   const Flat<const float>& expert_scales, const Flat<const std::int32_t>& columns,
                   std::size_t hadamard) {
  return pack_view({format_named(format),
                    std::as_bytes(span_of(blocks)),
                    rows,
                    cols,
                    0,
                    scale,
                    span_of(expert_scales),
                    {span_of(columns), hadamard}});
}

Matrix from_planes(const Flat<const std::uint32_t>& plus, const Flat<const std::uint32_t>& minus,
                   const Flat<const float>& scales, std::size_t cols) {
  return {must(TernaryWeights::from_planes(span_of(plus), span_of(minus), span_of(scales),
                                           scales.size(), cols))};
}

Matrix ternarize(const nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& floats,
                 int method, double parameter) {
  const Calibration calibration{static_cast<Calibration::Method>(method), parameter};
  return {must(TernaryWeights::quantize({floats.data(), floats.shape(0), floats.shape(1)},
                                        {.calibration = calibration}))};
}

void quantize_rows(const In& floats, std::string_view format, const Flat<std::uint8_t>& blocks,
                   const std::optional<Flat<const float>>& importance) {
  Array(floats).visit([&](const auto& rows) {
    with_context([&](Context& context) {
      must(quantize(context, rows, format_named(format), std::as_writable_bytes(span_of(blocks)),
                    {span_of(importance)}));
    });
  });
}

template <class T>
nb::bytes bytes_of(std::span<T> values) {
  return nb::bytes(values.data(), values.size_bytes());
}

/// The arguments of from_blocks or from_planes that are no shape, with arrays as bytes.
nb::dict stored(const Matrix& matrix) {
  nb::dict parts;
  if (const auto* const trits = std::get_if<TernaryWeights>(&matrix.value)) {
    std::vector<std::uint32_t> plus(trits->rows() * TernaryConfig::k_words(trits->cols())),
        minus(plus.size());
    must(trits->to_planes(plus, minus));
    parts["plus"] = bytes_of(std::span(plus));
    parts["minus"] = bytes_of(std::span(minus));
    parts["scales"] = bytes_of<const float>(trits->scales());
    return parts;
  }
  const Matrix plain = [&] {
    const nb::gil_scoped_release released;
    return matrix.unpacked();
  }();
  const auto& view = std::get<WeightsView>(plain.value);
  parts["blocks"] = bytes_of(view.bytes);
  parts["scale"] = view.scale;
  parts["expert_scales"] = bytes_of(view.expert_scales);
  parts["columns"] = bytes_of(view.transform.columns);
  parts["hadamard"] = view.transform.hadamard;
  return parts;
}

/// Each expert with a scale of its own is a matrix of its own.
void dequantize_all(const Matrix& matrix,
                    const nb::ndarray<float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& floats) {
  MatrixView<float> out{floats.data(), floats.shape(0), floats.shape(1)};
  if (const auto* const trits = std::get_if<TernaryWeights>(&matrix.value))
    return must(trits->dequantize(out));
  const Matrix plain = matrix.unpacked();
  const auto& stack = std::get<WeightsView>(plain.value);
  const std::size_t experts = std::max<std::size_t>(stack.expert_scales.size(), 1);
  out.rows /= experts;
  for (std::size_t expert = 0; expert < experts; ++expert, out.data += out.rows * out.cols) {
    WeightsView one = must(slice_rows(stack, expert * out.rows, out.rows));
    one.scale *= detail::scale_of_expert(std::exchange(one.expert_scales, {}), 0);
    must(dequantize(one, out));
  }
}

/// Its format, rows, columns and bytes.
std::tuple<std::string_view, std::size_t, std::size_t, std::size_t> describe(const Matrix& matrix) {
  if (const auto* const w = std::get_if<WeightsView>(&matrix.value)) {
    return {name(w->format), w->rows, w->cols,
            w->bytes.size() + w->expert_scales.size_bytes() + w->transform.columns.size_bytes()};
  }
  if (const auto* const w = std::get_if<PackedWeights>(&matrix.value))
    return {name(w->format()), w->rows(), w->cols(), unpacked_bytes(*w)};
  const auto& trits = std::get<TernaryWeights>(matrix.value);
  return {"ternary", trits.rows(), trits.cols(), trits.memory_bytes()};
}

Matrix packed(const Matrix& matrix) {
  const auto* const view = std::get_if<WeightsView>(&matrix.value);
  return view != nullptr ? pack_view(*view) : matrix;
}

Matrix to_ternary(const Matrix& matrix) {
  const Matrix plain = matrix.unpacked();
  const auto* const view = std::get_if<WeightsView>(&plain.value);
  return view != nullptr ? Matrix{must(TernaryWeights::from_weights(*view))} : matrix;
}

void gather(const Matrix& matrix, const Flat<const std::int32_t>& ids, const Out& out) {
  std::visit([&](const auto& w) { must(gather_rows(w, span_of(ids), Array(out).output())); },
             matrix.value);
}

}  // namespace

void add_matrix(nb::module_& module) {
  nb::class_<Matrix>(module, "Matrix")
      .def("describe", describe)
      .def("stored", stored)
      .def("packed", packed, WithoutGil())
      .def("to_ternary", to_ternary, WithoutGil())
      .def("dequantize", dequantize_all, WithoutGil())
      .def("gather", gather, WithoutGil());
  module.def("from_blocks", from_blocks, WithoutGil());
  module.def("from_planes", from_planes, WithoutGil());
  module.def("ternarize", ternarize, WithoutGil());
  module.def("quantize_rows", quantize_rows, WithoutGil());
  module.def("row_bytes", [](std::string_view format, std::size_t cols) {
    return must(row_bytes(format_named(format), cols));
  });
  module.def("formats", [] {
    nb::list all;
    for (const FormatInfo& info : formats())
      all.append(nb::make_tuple(info.name, info.block_weights, info.block_bytes, info.can_quantize,
                                info.takes_importance));
    return all;
  });
}

}  // namespace bitmill::python
