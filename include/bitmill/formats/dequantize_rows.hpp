// The loops of dequantize().
#pragma once

#include <array>
#include <cstddef>

#include "bitmill/core/array.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/formats/format_set.hpp"
#include "bitmill/formats/plain_block.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace BITMILL_DETAIL {

template <Format F>
std::array<float, layout_of<F>.weights> dequantize_block(const std::byte* bytes) {
  if constexpr (layout_of<F>.codes == Codes::floats) {
    return {scalar::Policy<F>::load(&bytes, 0)};
  } else {
    return PlainBlock<F>(bytes).weights();
  }
}

template <Format F>
void dequantize_rows(const InputRows& w, float scale, const OutputRows& out) {
  for (std::size_t row = 0; row < w.count; ++row) {
    const std::byte* from = w[row];
    std::byte* to = out[row];
    for (std::size_t at = 0; at < w.length; at += layout_of<F>.bytes) {
      auto values = dequantize_block<F>(from + at);
      if (scale != 1.0F) {
        for (float& value : values) value *= scale;
      }
      write(to, values);
      to += sizeof(values);
    }
  }
}

/// For blocks that run on from one row to the next.
template <Format F>
void dequantize_straddling(const std::byte* blocks, float scale, const OutputRows& out) {
  std::array<float, layout_of<F>.weights> values{};
  std::size_t used = values.size();
  for (std::size_t row = 0; row < out.count; ++row) {
    std::byte* const to = out[row];
    for (std::size_t at = 0; at < out.length; at += sizeof(float)) {
      if (used == values.size()) {
        values = dequantize_block<F>(blocks);
        blocks += layout_of<F>.bytes;
        used = 0;
      }
      write(to + at, values[used++] * scale);
    }
  }
}

template <FormatSet Formats>
Status dequantize_view(const WeightsView& w, MatrixView<float> out) {
  const auto from = checked_rows(w);
  if (!from.ok()) return from.status();
  const auto to = checked_output(out, w.rows, w.cols);
  if (!to.ok()) return to.status();
  if (overlap(*from, *to) || overlap(as_row(std::as_bytes(w.transform.columns)), *to))
    return invalid_argument("the output overlaps W");
  if (to->empty()) return {};

  Array<float> spare;
  if (Status status = w.transform.empty() ? Status() : spare.allocate(w.cols); !status.ok())
    return status;
  const float scale = total_scale(w, *from);
  visit_format_in<Formats>(w.format, [&]<Format F>(FormatConstant<F>) {
    if constexpr (F == Format::I2_S) {
      if (row_period(w) > 1) return dequantize_straddling<F>(from->data, scale, *to);
    }
    dequantize_rows<F>(*from, scale, *to);
  });
  for (std::size_t row = 0; !w.transform.empty() && row < w.rows; ++row)
    undo_transform(w.transform, (*to)[row], w.cols, spare.begin());
  return {};
}

}  // namespace BITMILL_DETAIL
