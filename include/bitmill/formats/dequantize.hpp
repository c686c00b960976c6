#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/formats/plain_block.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

template <Format F>
void dequantize_rows(const InputRows& w, float scale, const OutputRows& out) {
  using Block = PlainBlock<F>;
  for (std::size_t row = 0; row < w.count; ++row) {
    std::size_t written = 0;
    for (std::size_t at = 0; at < w.length; at += Block::layout.decoded_bytes()) {
      const Block block(w[row] + at, w.length - at);
      std::array<float, Block::size> values;
      for (std::size_t k = 0; k < Block::size; k += 16) {
        for (std::size_t i = 0; i < 16; ++i) values[k + i] = block.weight(k + i);
      }
      if (scale != 1.0F) {
        for (float& value : values) value *= scale;
      }
      const std::size_t bytes = (std::min)(sizeof(values), out.length - written);
      std::memcpy(out[row] + written, values.data(), bytes);
      written += bytes;
    }
  }
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Writes the weights as floats: exactly ggml's values, times `w.scale`.
template <class Deferred = void>  // a template, so that only files that call it compile it
Status dequantize(const WeightsView& w, MatrixView<float> out) {
  const auto from = detail::checked_rows(w);
  if (!from.ok()) return from.status();
  const auto to = detail::checked_rows("the output", detail::as_batch(out), max_cols);
  if (!to.ok()) return to.status();
  if (out.rows != w.rows || out.cols != w.cols) {
    return detail::invalid_argument("W is ", w.rows, " x ", w.cols, " but the output is ", out.rows,
                                    " x ", out.cols);
  }
  if (detail::overlap(*from, *to)) return detail::invalid_argument("the output overlaps W");

  detail::visit_format(
      w.format, [&](auto format) { detail::dequantize_rows<format.value>(*from, w.scale, *to); });
  return {};
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
