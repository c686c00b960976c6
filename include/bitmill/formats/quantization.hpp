// A call of quantize, as its two front doors see it.
#pragma once

#include <cstddef>
#include <span>

#include "bitmill/core/any_view.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/formats/format_set.hpp"

namespace bitmill {

struct QuantizeOptions {
  /// What an error in each column costs: a finite value, zero or more, for each, such as the mean
  /// square of its activations. It may be empty, and must be unless the format `takes_importance`.
  std::span<const float> importance{};
};

}  // namespace bitmill

namespace BITMILL_DETAIL {

/// A call of quantize whose arguments agree. Its blocks, numbered row after row, are independent.
struct Quantization {
  InputRows in;
  Element element;
  const std::byte* importance;  ///< Or null.
  std::byte* out;
  std::size_t blocks;
  /// Finds the first block that the format cannot hold. All must pass before any is written.
  Status (*check)(const Quantization&, Range) = nullptr;
  void (*encode)(const Quantization&, Range) = nullptr;
};

/// Checks all but the input's values. See quantize_blocks.hpp.
template <FormatSet Formats>
Result<Quantization> plan_quantization(const AnyView<const void>& in, Format format,
                                       std::span<std::byte> out, const QuantizeOptions& options);

template <Format... Formats, InputView In>
Result<Quantization> checked_quantization(const In& in, Format format, std::span<std::byte> out,
                                          const QuantizeOptions& options) {
  if (Status status = check_listed(accepted_formats<Formats...>, format); !status.ok())
    return status;
  return plan_quantization<reached_formats<Formats...>>(AnyView<const void>(in), format, out,
                                                        options);
}

}  // namespace BITMILL_DETAIL
