#pragma once

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/formats/format_set.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace BITMILL_DETAIL {

template <FormatSet Formats>
Status dequantize_view(const WeightsView& w, MatrixView<float> out);

}  // namespace BITMILL_DETAIL

namespace BITMILL_PUBLIC {

/// Writes the weights as floats: exactly ggml's values, times `w.scale`.
template <Format... Formats>
Status dequantize(const WeightsView& w, MatrixView<float> out) {
  using namespace detail;
  if (Status status = check_listed(accepted_formats<Formats...>, w.format); !status.ok())
    return status;
  return dequantize_view<reached_formats<Formats...>>(w, out);
}

}  // namespace BITMILL_PUBLIC

#if BITMILL_HEADER_ONLY
#include "bitmill/formats/dequantize_rows.hpp"
#endif
