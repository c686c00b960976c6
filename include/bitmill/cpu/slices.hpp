// Parts of weights, for splitting a layer among devices or processes. A slice of a view borrows the
// same bytes, and a slice of packed weights keeps the memory from pack() alive. A slice of
// TernaryWeights is a copy, since its bitmaps and index lists are its own.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include "bitmill/cpu/packing/packed_weights.hpp"
#include "bitmill/formats/weight_rows.hpp"
#include "bitmill/ternary/weights.hpp"

namespace bitmill {
namespace detail {

inline Status check_column_slice(Format format, std::size_t first, std::size_t count,
                                 std::size_t all, const InputTransform& transform) {
  if (Status status = refuse_transform(transform, "cut by columns"); !status.ok()) return status;
  if (format == Format::I2_S && all % layout_of<Format::I2_S>.weights != 0) {
    return error(StatusCode::unsupported, "I2_S rows of ", all,
                 " weights start within blocks, so their columns can be cut only once "
                 "TernaryWeights::from_weights has converted them");
  }
  if (const auto whole = row_bytes(format, all); !whole.ok()) return whole.status();
  return check_slice("columns", first, count, all, format_info(format)->block_weights);
}

/// Chunked weights are cut within a bundle or a chunk by copying them back into plain rows.
inline Result<PackedWeights> copy_of_chunks(const PackedWeights& w, Range rows, Range cols) {
  PackedShape shape = PackedAccess::shape(w);
  const StoredWeights from = shape.stored_at(w.bytes().data());
  shape.expert_scales = scales_of_rows(shape.expert_scales, shape.rows, rows.begin, rows.size());
  visit_format(shape.format, [&](auto format) { shape.block = layout_of<format.value>; });
  shape.storage = Storage::plain;
  shape.rows = rows.size();
  shape.cols = cols.size();
  shape.length = cols.size() * shape.block.bytes;
  shape.before = shape.after = 0;

  return in_own_memory(shape, [&](std::span<std::byte> memory) {
    std::byte* to = memory.data();
    for (std::size_t row = rows.begin; row < rows.end; ++row) {
      for (std::size_t col = cols.begin; col < cols.end; ++col, to += sizeof(std::uint16_t))
        write(to, read<std::uint16_t>(chunked_weight(from, row, col)));
    }
    shape.copy_tables(memory.data());
    return Status();
  });
}

constexpr bool is_within_units(Range some, std::size_t all, std::size_t unit) {
  return some.begin % unit != 0 || (some.end % unit != 0 && some.end != all);
}

}  // namespace detail

/// `count` rows from row `first`.
inline Result<WeightsView> slice_rows(const WeightsView& w, std::size_t first, std::size_t count) {
  const auto rows = detail::checked_stack_rows(w);
  if (!rows.ok()) return rows.status();
  const std::size_t unit =
      std::lcm(detail::row_period(w), detail::rows_per_scale(w.expert_scales, w.rows));
  if (Status status = detail::check_slice("rows", first, count, w.rows, unit); !status.ok())
    return status;
  return detail::row_slice(w, *rows, count == 0 ? 0 : first, count);
}

/// `count` columns from column `first`, in whole blocks.
inline Result<WeightsView> slice_cols(const WeightsView& w, std::size_t first, std::size_t count) {
  const auto rows = detail::checked_stack_rows(w);
  if (!rows.ok()) return rows.status();
  if (Status status = detail::check_column_slice(w.format, first, count, w.cols, w.transform);
      !status.ok())
    return status;
  const std::size_t bytes =
      *detail::checked_extent(w.rows, rows->stride, *row_bytes(w.format, count));
  return WeightsView{
      w.format,       w.bytes.subspan(bytes == 0 ? 0 : *row_bytes(w.format, first), bytes),
      w.rows,         count,
      rows->stride,   detail::total_scale(w, *rows),
      w.expert_scales};
}

/// The same for packed weights. Block formats are cut at multiples of 16 rows, or at their end.
/// Floats are cut anywhere, but F16 and BF16 are copied unless the cuts are at multiples of 2 rows
/// and of 8 columns.
inline Result<PackedWeights> slice_rows(const PackedWeights& w, std::size_t first,
                                        std::size_t count) {
  detail::PackedShape shape = detail::PackedAccess::shape(w);
  const bool chunked = shape.storage == detail::Storage::chunked;
  const std::size_t together = detail::rows_together(shape.storage);
  const std::size_t unit = std::lcm(chunked ? 1 : shape.period * together,
                                    detail::rows_per_scale(shape.expert_scales, shape.rows));
  if (Status status = detail::check_slice("rows", first, count, shape.rows, unit); !status.ok())
    return status;
  if (chunked && detail::is_within_units({first, first + count}, shape.rows, together))
    return detail::copy_of_chunks(w, {first, first + count}, {0, shape.cols});
  shape.expert_scales = detail::scales_of_rows(shape.expert_scales, shape.rows, first, count);
  shape.rows = count;
  return detail::PackedAccess::make(shape, w.bytes().data() + first / shape.period * shape.stride(),
                                    detail::PackedAccess::owner(w));
}

inline Result<PackedWeights> slice_cols(const PackedWeights& w, std::size_t first,
                                        std::size_t count) {
  detail::PackedShape shape = detail::PackedAccess::shape(w);
  if (Status status =
          detail::check_column_slice(shape.format, first, count, shape.cols, shape.transform);
      !status.ok())
    return status;
  if (shape.storage == detail::Storage::chunked &&
      detail::is_within_units({first, first + count}, shape.cols, shape.block.weights))
    return detail::copy_of_chunks(w, {0, shape.rows}, {first, first + count});
  const auto bytes_of = [&](std::size_t cols) {
    return cols == 0 ? 0 : cols / shape.block.weights * shape.block.bytes;
  };
  shape.before += bytes_of(first);
  shape.after += bytes_of(shape.cols - first - count);
  shape.length = bytes_of(count);
  shape.cols = count;
  return detail::PackedAccess::make(shape, w.bytes().data(), detail::PackedAccess::owner(w));
}

/// The same for TernaryWeights, which may be cut anywhere.
template <std::same_as<TernaryWeights> W>
Result<TernaryWeights> slice_rows(const W& w, std::size_t first, std::size_t count) {
  if (Status status = detail::check_slice("rows", first, count, w.rows(), 1); !status.ok())
    return status;
  return detail::TernaryAccess::part(w, {first, first + count}, {0, w.cols()});
}

template <std::same_as<TernaryWeights> W>
Result<TernaryWeights> slice_cols(const W& w, std::size_t first, std::size_t count) {
  if (Status status = detail::check_slice("columns", first, count, w.cols(), 1); !status.ok())
    return status;
  return detail::TernaryAccess::part(w, {0, w.rows()}, {first, first + count});
}

}  // namespace bitmill
