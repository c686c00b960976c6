// Weights of any kind, checked. From here on, products and gathers need not ask which kind it was.
#pragma once

#include <cstddef>

#include "bitmill/cpu/packing/packed_weights.hpp"
#include "bitmill/formats/weight_rows.hpp"
#include "bitmill/ternary/weights.hpp"

namespace bitmill::detail {

/// It only borrows.
struct Operand {
  std::size_t rows = 0;
  StoredWeights stored{};              ///< Of TernaryWeights, only its `cols` and `scale`.
  const TernaryData* trits = nullptr;  ///< Null for any other kind, which the rest describes.
  Format format = Format::F32;
  Storage storage = Storage::plain;
  std::size_t period = 1;  ///< See row_period.
  InputRows memory{};      ///< All the bytes, which an output must not overlap.
  ExpertScales expert_scales{};
  InputTransform transform{};

  std::size_t cols() const { return stored.cols; }
  bool overlaps(const OutputRows& out) const {
    return overlap(memory, out) || overlap(as_row(std::as_bytes(expert_scales)), out) ||
           overlap(as_row(std::as_bytes(transform.columns)), out);
  }
  const void* address() const { return trits ? static_cast<const void*>(trits) : memory.data; }
};

inline Result<Operand> operand_of(const WeightsView& w) {
  const auto rows = checked_stack_rows(w);
  if (!rows.ok()) return rows.status();
  return Operand{.rows = w.rows,
                 .stored = {*rows, w.cols, total_scale(w, *rows)},
                 .format = w.format,
                 .period = row_period(w),
                 .memory = *rows,
                 .expert_scales = w.expert_scales,
                 .transform = w.transform};
}

inline Result<Operand> operand_of(const PackedWeights& w) {
  const PackedShape& shape = PackedAccess::shape(w);
  const std::span<const std::byte> bytes = PackedAccess::bytes(w);
  return Operand{.rows = shape.rows,
                 .stored = shape.stored_at(bytes.data()),
                 .format = shape.format,
                 .storage = shape.storage,
                 .period = shape.period,
                 .memory = as_row(bytes),
                 .expert_scales = shape.expert_scales,
                 .transform = shape.transform};
}

inline Result<Operand> operand_of(const TernaryWeights& w) {
  return Operand{.rows = w.rows(), .stored = {{}, w.cols(), 1}, .trits = &TernaryAccess::data(w)};
}

template <class W>
concept WeightsKind = std::same_as<W, WeightsView> || std::same_as<W, PackedWeights> ||
    std::same_as<W, TernaryWeights>;

}  // namespace bitmill::detail
