// The arguments of a call as plain numbers, and the documented rules for them, stated apart from
// the library's checks and in arithmetic that cannot overflow.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/views.hpp"
#include "bitmill/formats/registry.hpp"

namespace bitmill::fuzz {

using Wide = __uint128_t;

/// X, Y or the output of dequantize.
struct Floats {
  std::size_t batch, seq, cols, stride, batch_stride;
  bool null;

  bool empty() const { return batch == 0 || seq == 0 || cols == 0; }

  // These two are for shapes within the limits.
  Wide sequence() const { return Wide{seq - 1} * stride + cols; }
  Wide bytes() const { return empty() ? 0 : 4 * (Wide{batch - 1} * batch_stride + sequence()); }

  bool is_valid(std::size_t col_limit) const {
    if (Wide{batch} * seq > max_rows || cols > col_limit) return false;
    return empty() || (!null && (seq == 1 || stride >= cols) &&
                       (batch == 1 || batch_stride >= sequence()) && bytes() <= PTRDIFF_MAX);
  }
};

struct Weights {
  Format format;
  std::size_t rows, cols, row_stride;
  float scale;
  std::size_t size = 0;  ///< Of its span.

  /// Whether blocks run on from one row to the next.
  bool is_flat() const { return format == Format::I2_S && row_stride == 0; }

  bool has_valid_shape() const {
    const auto info = format_info(format);
    return info && rows <= max_rows && cols <= max_cols &&
           (is_flat() ? rows * cols : cols) % info->block_weights == 0;
  }

  // The rest is for valid shapes. Flat weights count as one row.
  std::size_t runs() const { return is_flat() ? 1 : rows; }
  std::size_t run_bytes() const {
    const FormatInfo info = *format_info(format);
    return (is_flat() ? rows * cols : cols) / info.block_weights * info.block_bytes;
  }
  std::size_t stride() const { return row_stride == 0 ? run_bytes() : row_stride; }
  Wide bytes() const {
    return rows == 0 || cols == 0 ? 0 : Wide{runs() - 1} * stride() + run_bytes();
  }

  bool is_valid() const {
    if (!has_valid_shape() || !std::isfinite(scale) || stride() < run_bytes()) return false;
    return is_flat() ? size == bytes() || size == bytes() + 32 : size >= bytes();
  }
};

}  // namespace bitmill::fuzz
