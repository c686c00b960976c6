#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/formats/search.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace bitmill {

struct QuantizeOptions {
  /// What an error in each column costs: a finite value, zero or more, for each, such as the mean
  /// square of its activations. It may be empty, and must be unless the format `takes_importance`.
  std::span<const float> importance{};
};

namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

/// A call of quantize whose arguments agree. Its blocks, numbered row after row, are independent.
struct Quantization {
  InputRows in;
  const std::byte* importance;  ///< Or null.
  std::byte* out;
  std::size_t blocks;
  /// Finds the first block that the format cannot hold. All must pass before any is written.
  Status (*check)(const Quantization&, Range) = nullptr;
  void (*encode)(const Quantization&, Range) = nullptr;
};

/// Calls `visit(values, row, col)` on the blocks in turn, while it returns true.
template <Format F>
void for_each_block(const InputRows& in, Range blocks, const auto& visit) {
  constexpr std::size_t weights = layout_of<F>.weights;
  const std::size_t per_row = in.length / sizeof(BlockValues<F>);
  for (std::size_t next = blocks.begin; next < blocks.end;) {
    const std::size_t row = next / per_row;
    const std::byte* const from = in[row];
    const Range part = blocks.piece(next, per_row - next % per_row);
    const std::size_t first = next % per_row * weights;
    for (std::size_t col = first; col < first + part.size() * weights; col += weights) {
      if (!visit(read<BlockValues<F>>(from + col * sizeof(float)), row, col)) return;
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
  for_each_block<F>(job.in, blocks, [&](const auto& x, std::size_t row, std::size_t col) {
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
  for_each_block<F>(
      job.in, blocks, [&](const auto& x, std::size_t, [[maybe_unused]] std::size_t col) {
        if constexpr (Search) {
          search::encode<F>(x, job.importance ? job.importance + col * sizeof(float) : nullptr,
                            out);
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

/// Checks all but the input's values.
template <class Deferred>
Result<Quantization> plan_quantization(MatrixView<const float> in, Format format,
                                       std::span<std::byte> out, const QuantizeOptions& options) {
  const auto from = checked_rows("the input", as_batch(in), max_cols);
  if (!from.ok()) return from.status();
  const auto to = checked_rows(WeightsView{format, out, in.rows, in.cols});
  if (!to.ok()) return to.status();
  const OutputRows written{out.data(), to->count, to->length, to->stride};
  if (overlap(*from, written)) return invalid_argument("the output overlaps the input");

  const FormatInfo info = *format_info(format);
  if (!info.can_quantize)
    return error(StatusCode::unsupported, "quantizing to ", info.name, " is not supported");
  Quantization job{*from, nullptr, out.data(), in.rows * (in.cols / info.block_weights)};
  if (!options.importance.empty()) {
    if (!info.takes_importance) {
      return error(StatusCode::unsupported, "quantizing to ", info.name,
                   " with importance is not supported");
    }
    if (Status status = check_importance(options.importance, in.cols, written); !status.ok())
      return status;
    job.importance = std::as_bytes(options.importance).data();
  }

  visit_format(format, [&]<Format F>(FormatConstant<F>) {
    if constexpr (Roundable<F> || Searchable<F>) {
      job.check = check_blocks<F>;
      // Where a format can be written both ways, rounding gives ggml's bytes.
      job.encode =
          job.importance ? encode_blocks<F, Searchable<F>> : encode_blocks<F, !Roundable<F>>;
    }
  });
  return job;
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Writes `in.rows * row_bytes(format, in.cols)` bytes, for a format with `can_quantize`. A value
/// that the format cannot hold is an error, and then nothing is written. cpu/quantize.hpp has the
/// same on a context's threads.
template <class Deferred = void>  // a template, so that only files that call it compile it
Status quantize(MatrixView<const float> in, Format format, std::span<std::byte> out,
                const QuantizeOptions& options = {}) {
  const auto job = detail::plan_quantization<Deferred>(in, format, out, options);
  if (!job.ok()) return job.status();
  if (Status status = job->check(*job, {0, job->blocks}); !status.ok()) return status;
  job->encode(*job, {0, job->blocks});
  return {};
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
