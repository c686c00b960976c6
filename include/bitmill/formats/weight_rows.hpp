#pragma once

#include "bitmill/core/rows.hpp"
#include "bitmill/formats/registry.hpp"

namespace bitmill::detail {

/// Checks that a view's format, shape, stride and bytes agree.
inline Result<InputRows> checked_rows(const WeightsView& w) {
  if (Status shape = check_shape("W", w.rows, w.cols, max_cols); !shape.ok()) return shape;
  const auto length = row_bytes(w.format, w.cols);
  if (!length.ok()) return length.status();
  if (!is_finite(w.scale)) return invalid_argument("the scale of W is not finite");

  const std::size_t stride = w.row_stride == 0 ? *length : w.row_stride;
  if (stride < *length) {
    return invalid_argument("W has a row stride of ", stride, " bytes, but a ", name(w.format),
                            " row of ", w.cols, " weights takes ", *length);
  }
  const auto needed = checked_extent(w.rows, stride, *length);
  if (!needed) return invalid_argument("W does not fit in memory with a row stride of ", stride);
  if (w.bytes.size() < *needed) {
    return invalid_argument(name(w.format), " weights of ", w.rows, " x ", w.cols, " need ",
                            *needed, " bytes, got ", w.bytes.size());
  }
  if (*needed != 0 && w.bytes.data() == nullptr) return invalid_argument("the bytes of W are null");
  return InputRows{w.bytes.data(), w.rows, *length, stride};
}

}  // namespace bitmill::detail
