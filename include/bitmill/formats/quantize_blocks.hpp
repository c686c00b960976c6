// The checks and the loops of quantize().
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "bitmill/formats/quantization.hpp"
#include "bitmill/formats/search.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace BITMILL_DETAIL {

/// Calls `visit(values, row, col)` on the blocks in turn, while it returns true.
template <Format F>
void for_each_block(const Quantization& job, Range blocks, const auto& visit) {
  constexpr std::size_t weights = layout_of<F>.weights;
  const std::size_t size = size_of(job.element);
  const std::size_t per_row = job.in.length / size / weights;
  for (std::size_t next = blocks.begin; next < blocks.end;) {
    const std::size_t row = next / per_row;
    const std::byte* const from = job.in[row];
    const Range part = blocks.piece(next, per_row - next % per_row);
    const std::size_t first = next % per_row * weights;
    for (std::size_t col = first; col < first + part.size() * weights; col += weights) {
      BlockValues<F> values;
      read_floats(job.element, from + col * size, size, weights, &values);
      if (!visit(values, row, col)) return;
    }
    next = part.end;
  }
}

template <Format F>
Status check_large_block(const BlockValues<F>& x, std::uint32_t largest, std::size_t row,
                         std::size_t col) {
  constexpr Layout layout = layout_of<F>;
  std::size_t at = col;
  while (magnitude_bits(x[at - col]) != largest) ++at;
  if (layout.codes != Codes::floats && largest >= float_infinity) {
    return invalid_argument(layout.name, " cannot hold the NaN or infinity at row ", row,
                            ", column ", at);
  }
  if constexpr (Roundable<F>) {
    std::array<std::byte, layout.bytes> trial;
    if (scalar::Policy<F>::encode(x, trial.data())) return {};
  } else {
    if (largest <= magnitude_bits(search::greatest_weight<F>())) return {};
  }
  return invalid_argument("the value at row ", row, ", column ", at, " is too large for ",
                          layout.name);
}

template <Format F>
Status check_blocks(const Quantization& job, Range blocks) {
  // Below this no format's half overflows, not even Q8_1's sum of 32 values.
  constexpr std::uint32_t surely_in_range = magnitude_bits(2000.0F);
  Status status;
  for_each_block<F>(job, blocks, [&](const auto& x, std::size_t row, std::size_t col) {
    const std::uint32_t largest = largest_bits(x);
    if (largest <= surely_in_range) return true;
    status = check_large_block<F>(x, largest, row, col);
    return status.ok();
  });
  return status;
}

template <Format F, bool Search>
void encode_blocks(const Quantization& job, Range blocks) {
  std::byte* out = job.out + blocks.begin * layout_of<F>.bytes;
  for_each_block<F>(job, blocks, [&](const auto& x, std::size_t, [[maybe_unused]] std::size_t col) {
    if constexpr (Search) {
      search::encode<F>(x, job.importance ? job.importance + col * sizeof(float) : nullptr, out);
    } else {
      scalar::Policy<F>::encode(x, out);
    }
    out += layout_of<F>.bytes;
    return true;
  });
}

inline Status check_importance(std::span<const float> importance, std::size_t cols,
                               const OutputRows& out) {
  if (importance.size() != cols) {
    return invalid_argument("the importance has ", importance.size(), " values but the input has ",
                            cols, " columns");
  }
  const auto row =
      checked_rows("the importance", BatchView<const float>{importance.data(), 1, 1, cols}, cols);
  if (!row.ok()) return row.status();
  if (overlap(*row, out)) return invalid_argument("the output overlaps the importance");
  for (std::size_t col = 0; col < cols; ++col) {
    const auto bits = read<std::uint32_t>(row->data + col * sizeof(float));
    if (bits >= float_infinity && bits != float_sign) {
      return invalid_argument("the importance of column ", col, " is ",
                              (bits & ~float_sign) < float_infinity ? "negative" : "not finite");
    }
  }
  return {};
}

template <FormatSet Formats>
Result<Quantization> plan_quantization(const AnyView<const void>& in, Format format,
                                       std::span<std::byte> out, const QuantizeOptions& options) {
  const auto from = in.checked("the input", max_cols);
  if (!from.ok()) return from.status();
  const auto to = checked_rows(WeightsView{format, out, from->count, in.view.cols});
  if (!to.ok()) return to.status();
  const OutputRows written{out.data(), to->count, to->length, to->stride};
  if (overlap(*from, written)) return invalid_argument("the output overlaps the input");

  const FormatInfo info = *format_info(format);
  if (!info.can_quantize)
    return error(StatusCode::unsupported, "quantizing to ", info.name, " is not supported");
  Quantization job{*from, in.element, nullptr, out.data(),
                   from->count * (in.view.cols / info.block_weights)};
  if (!options.importance.empty()) {
    if (!info.takes_importance) {
      return error(StatusCode::unsupported, "quantizing to ", info.name,
                   " with importance is not supported");
    }
    if (Status status = check_importance(options.importance, in.view.cols, written); !status.ok())
      return status;
    job.importance = std::as_bytes(options.importance).data();
  }

  visit_format_in<Formats>(format, [&]<Format F>(FormatConstant<F>) {
    if constexpr (Roundable<F> || Searchable<F>) {
      job.check = check_blocks<F>;
      // Where a format can be written both ways, rounding gives ggml's bytes.
      job.encode =
          job.importance ? encode_blocks<F, Searchable<F>> : encode_blocks<F, !Roundable<F>>;
    }
  });
  return job;
}

}  // namespace BITMILL_DETAIL
