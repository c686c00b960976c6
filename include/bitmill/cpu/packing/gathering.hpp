// Finding one row of checked weights, in any storage, and writing its values.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "bitmill/core/any_view.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/packing/operand.hpp"
#include "bitmill/formats/dequantize_rows.hpp"

namespace BITMILL_DETAIL {

/// Block `index` of a row, or of the rows that share their blocks.
template <Format F>
std::array<float, layout_of<F>.weights> block_of(const Operand& table, std::size_t row,
                                                 std::size_t index) {
  const StoredWeights& w = table.stored;
  if (table.storage == Storage::chunked) return dequantize_block<F>(chunked_weight(w, row, index));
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
    if (table.storage == Storage::expanded)
      return PlainBlock<F>(bytes, scalar::ExpandedPolicy<F>()).weights();
  }
  return dequantize_block<F>(bytes);
}

template <Format F>
void gather_row(const Operand& table, std::size_t row, Element element, std::byte* to) {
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

inline void gather_trits(const Operand& table, std::size_t row, Element element, std::byte* to) {
  const std::size_t size = size_of(element);
  for_each_weight(*table.trits, row, [&](std::size_t col, float weight) {
    write_floats(element, &weight, 1, to + col * size, size);
  });
}

template <FormatSet Formats>
Status gather(const Operand& table, std::span<const std::int32_t> ids, const AnyView<void>& out) {
  if (Status status = check_no_expert_scales(table.expert_scales); !status.ok()) return status;
  const auto to = out.checked("the output", max_cols);
  if (!to.ok()) return to.status();
  if (to->count != ids.size() || out.view.cols != table.stored.cols) {
    return invalid_argument(ids.size(), " rows of ", table.stored.cols,
                            " weights do not fit an output of ", to->count, " x ", out.view.cols);
  }
  if (!ids.empty() && ids.data() == nullptr) return invalid_argument("the ids are null");
  if (table.overlaps(*to)) return invalid_argument("the output overlaps W");
  if (overlap(as_row(std::as_bytes(ids)), *to))
    return invalid_argument("the output overlaps the ids");
  const auto id_at = [ids](std::size_t i) { return read<std::int32_t>(ids.data() + i); };
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (id_at(i) < 0 || static_cast<std::size_t>(id_at(i)) >= table.rows)
      return invalid_argument("id number ", i, " is ", id_at(i), ", but W has ", table.rows,
                              " rows");
  }

  auto one_row = gather_trits;
  if (!table.trits)
    visit_format_in<Formats>(table.format, [&](auto f) { one_row = gather_row<f.value>; });
  const std::size_t cols = table.cols();
  Array<float> floats;
  if (Status status = table.transform.empty() ? Status() : floats.allocate(2 * cols); !status.ok())
    return status;
  for (std::size_t i = 0; !to->empty() && i < ids.size(); ++i) {
    const auto row = static_cast<std::size_t>(id_at(i));
    if (table.transform.empty()) {
      one_row(table, row, out.element, (*to)[i]);
      continue;
    }
    auto* const stored = reinterpret_cast<std::byte*>(floats.begin());
    one_row(table, row, Element::f32, stored);
    undo_transform(table.transform, stored, cols, &floats[cols]);
    write_floats(out.element, floats.begin(), cols, (*to)[i], size_of(out.element));
  }
  return {};
}

}  // namespace BITMILL_DETAIL
