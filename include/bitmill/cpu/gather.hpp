// Rows of weights by index, as an embedding table needs.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bitmill/core/any_view.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/packed_weights.hpp"
#include "bitmill/formats/dequantize.hpp"

namespace bitmill {
namespace detail {

/// Checked weights, with all that it takes to find a row.
struct RowTable {
  Format format;
  Storage storage;
  std::size_t rows;
  std::size_t period;
  StoredWeights stored;
  InputRows memory;
};

inline namespace BITMILL_FLAGS_NAMESPACE {

/// The values of dequantize_block, from a block of expanded_layout.
template <Format F>
std::array<float, layout_of<F>.weights> dequantize_expanded(const std::byte* bytes) {
  constexpr Layout layout = layout_of<F>;
  const std::byte* const group_scales = bytes + sizeof(float);
  const std::byte* const nibbles = group_scales + layout.weights / layout.group;
  std::array<float, layout.weights> values;
  for (std::size_t k = 0; k < layout.weights; ++k) {
    const auto nibble =
        std::to_integer<std::size_t>(nibbles[k / 32 * 16 + k % 16] >> (k / 16 % 2 * 4)) % 16;
    values[k] = read<float>(bytes) *
                static_cast<float>(read<std::int8_t>(group_scales + k / layout.group)) *
                static_cast<float>(code_of_nibble<F>[nibble] - layout.zero);
  }
  return values;
}

/// Block `index` of a row, or of the rows that share their blocks.
template <Format F>
std::array<float, layout_of<F>.weights> block_of(const RowTable& table, std::size_t row,
                                                 std::size_t index) {
  const StoredWeights& w = table.stored;
  if (layout_of<F>.codes == Codes::floats || table.storage == Storage::plain)
    return dequantize_block<F>(w.rows[row] + index * layout_of<F>.bytes);

  std::array<std::byte, (std::max)(layout_of<F>.bytes, layout_of<F>.weights)> copy{};
  const std::byte* bytes = copy.data();
  if (row / bundle_rows < w.rows.count) {
    unbundle_block(w.cut, w.rows[row / bundle_rows] + index * bundle_rows * w.cut.bytes(),
                   row % bundle_rows, copy.data());
  } else {
    bytes = w.rest[row % bundle_rows] + index * w.cut.bytes();
  }
  if constexpr (Expandable<F>) {
    if (table.storage == Storage::expanded) return dequantize_expanded<F>(bytes);
  }
  return dequantize_block<F>(bytes);
}

template <Format F>
void gather_row(const RowTable& table, std::size_t row, Element element, std::byte* to) {
  constexpr std::size_t block = layout_of<F>.weights;
  const std::size_t first = row % table.period * table.stored.cols;
  const Range all{first, first + table.stored.cols};
  for (std::size_t k = all.begin; k < all.end;) {
    auto values = block_of<F>(table, row / table.period, k / block);
    for (float& value : values) value *= table.stored.scale;
    const std::size_t count = all.piece(k, block - k % block).size();
    write_floats(element, &values[k % block], count, to + (k - first) * size_of(element),
                 size_of(element));
    k += count;
  }
}

template <class Deferred>
Status gather(const RowTable& table, std::span<const std::int32_t> ids, const AnyView<void>& out) {
  const auto to = out.checked("the output", max_cols);
  if (!to.ok()) return to.status();
  if (to->count != ids.size() || out.view.cols != table.stored.cols) {
    return invalid_argument(ids.size(), " rows of ", table.stored.cols,
                            " weights do not fit an output of ", to->count, " x ", out.view.cols);
  }
  if (!ids.empty() && ids.data() == nullptr) return invalid_argument("the ids are null");
  if (overlap(table.memory, *to)) return invalid_argument("the output overlaps W");
  if (overlap(as_row(std::as_bytes(ids)), *to))
    return invalid_argument("the output overlaps the ids");
  const auto id_at = [ids](std::size_t i) { return read<std::int32_t>(ids.data() + i); };
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (id_at(i) < 0 || static_cast<std::size_t>(id_at(i)) >= table.rows)
      return invalid_argument("id number ", i, " is ", id_at(i), ", but W has ", table.rows,
                              " rows");
  }

  const auto one_row = visit_format(table.format, [](auto f) { return gather_row<f.value>; });
  for (std::size_t i = 0; !to->empty() && i < ids.size(); ++i)
    one_row(table, static_cast<std::size_t>(id_at(i)), out.element, (*to)[i]);
  return {};
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Writes row `ids[i]` of W to row i of `out`, with the values of dequantize(). An id that W lacks
/// is an error, and then nothing is written.
template <class Deferred = void>  // a template, so that only files that call it compile it
Status gather_rows(const WeightsView& w, std::span<const std::int32_t> ids, AnyOutput out) {
  const auto rows = detail::checked_rows(w);
  if (!rows.ok()) return rows.status();
  return detail::gather<Deferred>({w.format,
                                   detail::Storage::plain,
                                   w.rows,
                                   detail::row_period(w),
                                   {*rows, w.cols, detail::total_scale(w, *rows)},
                                   *rows},
                                  ids, detail::ViewAccess::view(out));
}

template <class Deferred = void>
Status gather_rows(const PackedWeights& w, std::span<const std::int32_t> ids, AnyOutput out) {
  const detail::PackedShape& shape = detail::PackedAccess::shape(w);
  if (Status status = detail::check_no_expert_scales(shape.expert_scales); !status.ok())
    return status;
  return detail::gather<Deferred>({shape.format, shape.storage, shape.rows, shape.period,
                                   shape.stored_at(w.bytes().data()), detail::as_row(w.bytes())},
                                  ids, detail::ViewAccess::view(out));
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
