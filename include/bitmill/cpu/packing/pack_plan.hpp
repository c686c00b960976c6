// What packing will make of some weights, before it moves any.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/packing/packed_weights.hpp"
#include "bitmill/formats/format_set.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace bitmill {

struct PackOptions {
  /// Stores the IQ1, IQ2 and IQ3 formats as plain codes, at 2.4 to 4.3 bits a weight. Small batches
  /// then need no codebook and run faster. It loses nothing, and changes no other format.
  bool expand_codebooks = false;
};

}  // namespace bitmill

namespace BITMILL_DETAIL {

/// A checked WeightsView, and what packing makes of it.
struct PackPlan {
  InputRows from;
  PackedShape shape;
};

inline Result<PackPlan> plan_packing(const WeightsView& w, const PackOptions& options,
                                     FormatSet accepted = every_format) {
  if (Status status = check_listed(accepted, w.format); !status.ok()) return status;
  const auto rows = checked_stack_rows(w);
  if (!rows.ok()) return rows.status();
  PackedShape shape{w.format,      Storage::bundled, w.rows, w.cols, total_scale(w, *rows),
                    row_period(w), rows->length};
  shape.expert_scales = w.expert_scales;
  shape.transform = w.transform;
  visit_format(w.format, [&](auto format) {
    shape.block = layout_of<format.value>;
    if (!Expandable<format.value> || !options.expand_codebooks) return;
    shape.storage = Storage::expanded;
    shape.block = stored_layout<format.value, Storage::expanded>;
  });
  // Floats are read along their rows, and rows that share blocks cannot be told apart.
  if (shape.block.codes == Codes::floats || shape.period > 1) shape.storage = Storage::plain;
  if (has_chunks(shape.block) && w.cols % chunk_layout.weights == 0) {
    shape.storage = Storage::chunked;
    shape.block = chunk_layout;
  }
  if (shape.storage == Storage::expanded) {
    shape.length = w.cols / shape.block.weights * shape.block.bytes;
    if (!checked_mul(w.rows, shape.length))
      return invalid_argument("expanded, W does not fit in memory");
  }
  return PackPlan{*rows, shape};
}

inline Status check_memory(const PackedShape& shape, std::span<const std::byte> memory) {
  if (memory.size() < shape.bytes_with_tables()) {
    return invalid_argument("packed ", name(shape.format), " weights of ", shape.rows, " x ",
                            shape.cols, " need ", shape.bytes_with_tables(), " bytes, got ",
                            memory.size());
  }
  if (shape.bytes_with_tables() != 0 && memory.data() == nullptr)
    return invalid_argument("the memory is null");
  return {};
}

/// See packed_rows.hpp.
template <FormatSet Formats>
Status pack_range(const PackPlan& plan, Range rows, std::span<std::byte> memory);

}  // namespace BITMILL_DETAIL
