#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

template <Format F>
using BlockValues = std::array<float, layout_of<F>.weights>;

/// Finds what the format cannot hold before anything is written.
template <Format F>
Status check_encodable(const InputRows& in) {
  constexpr Layout layout = layout_of<F>;
  // Below this no format's half overflows, not even Q8_1's sum of 32 values.
  constexpr std::uint32_t surely_in_range = magnitude_bits(2000.0F);

  for (std::size_t row = 0; row < in.count; ++row) {
    for (std::size_t col = 0; col * sizeof(float) < in.length; col += layout.weights) {
      const auto x = read<BlockValues<F>>(in[row] + col * sizeof(float));
      std::uint32_t largest = 0;
      for (const float value : x) largest = (std::max)(largest, magnitude_bits(value));
      if (largest <= surely_in_range) continue;

      std::size_t at = col;
      while (magnitude_bits(x[at - col]) != largest) ++at;
      if (layout.codes != Codes::floats && largest >= float_infinity) {
        return invalid_argument(layout.name, " cannot hold the NaN or infinity at row ", row,
                                ", column ", at);
      }
      std::array<std::byte, layout.bytes> trial;
      if (!scalar::Policy<F>::encode(x, trial.data())) {
        return invalid_argument("the value at row ", row, ", column ", at, " is too large for ",
                                layout.name);
      }
    }
  }
  return {};
}

template <Format F>
Status quantize_rows(const InputRows& in, std::byte* out) {
  if constexpr (Encodable<F>) {
    if (Status status = check_encodable<F>(in); !status.ok()) return status;
    for (std::size_t row = 0; row < in.count; ++row) {
      for (std::size_t at = 0; at < in.length; at += sizeof(BlockValues<F>)) {
        scalar::Policy<F>::encode(read<BlockValues<F>>(in[row] + at), out);
        out += layout_of<F>.bytes;
      }
    }
    return {};
  } else {
    return error(StatusCode::unsupported, "quantizing to ", name(F), " is not supported");
  }
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Writes `in.rows * row_bytes(format, in.cols)` bytes, for a format with `can_quantize`. A value
/// that the format cannot hold is an error, and then nothing is written.
template <class Deferred = void>  // a template, so that only files that call it compile it
Status quantize(MatrixView<const float> in, Format format, std::span<std::byte> out) {
  const auto from = detail::checked_rows("the input", detail::as_batch(in), max_cols);
  if (!from.ok()) return from.status();
  const auto to = detail::checked_rows(WeightsView{format, out, in.rows, in.cols});
  if (!to.ok()) return to.status();
  if (detail::overlap(*from, {out.data(), to->count, to->length, to->stride})) {
    return detail::invalid_argument("the output overlaps the input");
  }
  return detail::visit_format(
      format, [&](auto f) { return detail::quantize_rows<f.value>(*from, out.data()); });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
