#pragma once

#include <bit>
#include <cstddef>
#include <utility>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/expert_scales.hpp"
#include "bitmill/core/rows.hpp"
#include "bitmill/core/transform.hpp"
#include "bitmill/formats/registry.hpp"

namespace bitmill::detail {

/// An I2_S tensor ends in this many bytes, of which the first four are its scale.
inline constexpr std::size_t i2_s_trailer_bytes = 32;

/// Whether a view is an I2_S tensor as files hold it: its blocks run on from one row to the next,
/// and the trailer may follow them.
constexpr bool is_flat(const WeightsView& w) {
  return w.format == Format::I2_S && w.row_stride == 0;
}

/// The fewest rows that fill whole blocks. Above 1, rows straddle blocks.
constexpr std::size_t row_period(const WeightsView& w) {
  constexpr std::size_t block = layout_of<Format::I2_S>.weights;
  static_assert(std::has_single_bit(block));  // so the shift divides by gcd(cols, block)
  return is_flat(w) ? block >> std::countr_zero(w.cols | block) : 1;
}

/// What multiplies every weight: the view's scale, times that of a trailer among its bytes. `rows`
/// are its checked rows.
inline float total_scale(const WeightsView& w, const InputRows& rows) {
  const std::size_t end = rows.count * rows.length;
  return is_flat(w) && w.bytes.size() > end ? w.scale * read<float>(&w.bytes[end]) : w.scale;
}

/// Only two sizes pass, so that a trailer is never overlooked.
inline Result<InputRows> checked_flat_rows(const WeightsView& w) {
  constexpr Layout layout = layout_of<Format::I2_S>;
  const std::size_t period = row_period(w);
  if (w.rows % period != 0) {
    return invalid_argument("I2_S needs N * K to be a multiple of ", layout.weights, ", got ",
                            w.rows, " x ", w.cols);
  }
  const std::size_t length = period * w.cols / layout.weights * layout.bytes;
  const auto needed = checked_mul(w.rows / period, length);
  if (!needed) return invalid_argument("W does not fit in memory");
  const std::size_t given = w.bytes.size();
  if (given < *needed || (given != *needed && given - *needed != i2_s_trailer_bytes)) {
    return invalid_argument("I2_S weights of ", w.rows, " x ", w.cols, " need exactly ", *needed,
                            " bytes, or ", i2_s_trailer_bytes, " more with their trailer, got ",
                            given);
  }
  if (given != 0 && w.bytes.data() == nullptr) return invalid_argument("the bytes of W are null");

  const InputRows rows{w.bytes.data(), w.rows / period, length, length};
  if (!is_finite(total_scale(w, rows))) return invalid_argument("the scale of W is not finite");
  return rows;
}

/// Checks that a view's format, shape, stride and bytes agree. Each row of the result holds
/// `row_period(w)` rows of W.
inline Result<InputRows> checked_rows(const WeightsView& w) {
  if (Status shape = check_shape("W", w.rows, w.cols, max_cols); !shape.ok()) return shape;
  if (Status status = check_no_expert_scales(w.expert_scales); !status.ok()) return status;
  if (Status status = check_transform(w.transform, w.cols); !status.ok()) return status;
  if (is_flat(w)) return checked_flat_rows(w);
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
  // Empty rows need no bytes, so a stride between them would lead outside.
  return InputRows{w.bytes.data(), w.rows, *length, *length == 0 ? 0 : stride};
}

/// The same for a view that may have expert scales.
inline Result<InputRows> checked_stack_rows(WeightsView w) {
  const ExpertScales scales = std::exchange(w.expert_scales, {});
  const auto rows = checked_rows(w);
  if (!rows.ok()) return rows.status();
  if (Status status = check_expert_scales(scales, w.rows, total_scale(w, *rows)); !status.ok())
    return status;
  return *rows;
}

/// Some rows of a view whose checked rows are `rows`. Both numbers are multiples of its period.
inline WeightsView row_slice(const WeightsView& w, const InputRows& rows, std::size_t first,
                             std::size_t count) {
  const std::size_t period = row_period(w);
  const std::size_t bytes = *checked_extent(count / period, rows.stride, rows.length);
  return {w.format,
          w.bytes.subspan(first / period * rows.stride, bytes),
          count,
          w.cols,
          w.row_stride,
          total_scale(w, rows),
          scales_of_rows(w.expert_scales, w.rows, first, count),
          w.transform};
}

}  // namespace bitmill::detail
