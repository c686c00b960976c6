// Making PackedWeights: in memory of their own or the caller's, whole or by ranges of rows.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <utility>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/packed_rows.hpp"
#include "bitmill/cpu/packed_weights.hpp"
#include "bitmill/formats/weight_rows.hpp"

namespace bitmill {

struct PackOptions {
  /// Stores the IQ1, IQ2 and IQ3 formats as plain codes, at 4.4 to 4.7 bits a weight. Small batches
  /// then need no codebook and run faster. It loses nothing, and changes no other format.
  bool expand_codebooks = false;
};

namespace detail {

inline Result<PackPlan> plan_packing(const WeightsView& w, const PackOptions& options) {
  const auto rows = checked_stack_rows(w);
  if (!rows.ok()) return rows.status();
  PackedShape shape{w.format,      Storage::bundled, w.rows, w.cols, total_scale(w, *rows),
                    row_period(w), rows->length};
  shape.expert_scales = w.expert_scales;
  visit_format(w.format, [&](auto format) {
    shape.block = layout_of<format.value>;
    if (Expandable<format.value> && options.expand_codebooks) shape.storage = Storage::expanded;
  });
  // Floats are read along their rows, and rows that share blocks cannot be told apart.
  if (shape.block.codes == Codes::floats || shape.period > 1) shape.storage = Storage::plain;
  if (shape.storage == Storage::expanded) {
    shape.block = expanded_layout(shape.block);
    shape.length = w.cols / shape.block.weights * shape.block.bytes;
    if (!checked_mul(w.rows, shape.length))
      return invalid_argument("expanded, W does not fit in memory");
  }
  return PackPlan{*rows, shape};
}

inline Status check_memory(const PackedShape& shape, std::span<const std::byte> memory) {
  if (memory.size() < shape.bytes_with_scales()) {
    return invalid_argument("packed ", name(shape.format), " weights of ", shape.rows, " x ",
                            shape.cols, " need ", shape.bytes_with_scales(), " bytes, got ",
                            memory.size());
  }
  if (shape.bytes_with_scales() != 0 && memory.data() == nullptr)
    return invalid_argument("the memory is null");
  return {};
}

/// The weights that pack_range writes to `data`, with its copy of the expert scales.
inline PackedWeights packed_at(PackedShape shape, const std::byte* data, Owner owner = {}) {
  shape.expert_scales = {reinterpret_cast<const float*>(data + shape.bytes()),
                         shape.expert_scales.size()};
  return PackedAccess::make(shape, data, std::move(owner));
}

inline namespace BITMILL_FLAGS_NAMESPACE {

template <class Deferred>
Status pack_range(const PackPlan& plan, Range rows, std::span<std::byte> memory) {
  if (Status status = check_memory(plan.shape, memory); !status.ok()) return status;
  const std::size_t bytes = plan.shape.bytes_with_scales();
  if (bytes == 0) return {};
  if (overlap(plan.from, {memory.data(), 1, bytes, bytes}))
    return invalid_argument("the memory overlaps W");

  // The scales go with the first row, so that only one thread writes them.
  const ExpertScales scales = plan.shape.expert_scales;
  if (!scales.empty() && rows.begin == 0 && (rows.end != 0 || plan.shape.rows == 0))
    std::memmove(memory.data() + plan.shape.bytes(), scales.data(), scales.size_bytes());
  if (plan.shape.bytes() == 0) return {};

  if (plan.shape.storage == Storage::expanded) {
    expand_range<Deferred>(plan, rows, memory.data());
    return {};
  }
  // Rows that share blocks go with the first of them.
  const std::size_t period = plan.shape.period;
  for (std::size_t row = ceil_div(rows.begin, period); row < ceil_div(rows.end, period); ++row)
    pack_row(plan, row, memory.data());
  return {};
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

/// The memory that `w` takes when packed. By default that is what its rows and any expert scales
/// take in a file.
inline Result<std::size_t> packed_bytes(const WeightsView& w, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options);
  if (!plan.ok()) return plan.status();
  return plan->shape.bytes_with_scales();
}

/// Borrows memory that pack_rows has filled, or will fill, from `w` with these options. The result
/// does not refer to `w`.
inline Result<PackedWeights> packed_view(const WeightsView& w, std::span<const std::byte> memory,
                                         PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options);
  if (!plan.ok()) return plan.status();
  if (Status status = detail::check_memory(plan->shape, memory); !status.ok()) return status;
  return detail::packed_at(plan->shape, memory.data());
}

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Packs `count` rows from row `first` into their place in `memory`, which is for all of `w`.
/// Threads may pack different rows at once; ranges that start at multiples of 16 are fastest.
template <class Deferred = void>  // a template, so that only files that call it compile it
Status pack_rows(const WeightsView& w, std::size_t first, std::size_t count,
                 std::span<std::byte> memory, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options);
  if (!plan.ok()) return plan.status();
  if (first > w.rows || count > w.rows - first)
    return detail::invalid_argument("W has ", w.rows, " rows, so no ", count, " from row ", first);
  return detail::pack_range<Deferred>(*plan, {first, first + count}, memory);
}

/// Packs into the caller's memory, which must outlive the result. It may have any alignment; 64
/// bytes is fastest.
template <class Deferred = void>
Result<PackedWeights> pack_into(const WeightsView& w, std::span<std::byte> memory,
                                PackOptions options = {}) {
  if (Status status = pack_rows<Deferred>(w, 0, w.rows, memory, options); !status.ok())
    return status;
  return packed_view(w, memory, options);
}

/// Packs into memory that the result owns.
template <class Deferred = void>
Result<PackedWeights> pack(const WeightsView& w, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options);
  if (!plan.ok()) return plan.status();
  const auto shared = detail::Shared<detail::Buffer>::create();
  if (!shared.ok()) return shared.status();
  detail::Buffer& memory = **shared;
  if (Status status = memory.reserve(plan->shape.bytes_with_scales()); !status.ok()) return status;
  std::byte* const data = memory.data();
  if (Status status = detail::pack_range<Deferred>(*plan, {0, w.rows}, {data, memory.size()});
      !status.ok())
    return status;
  return detail::packed_at(plan->shape, data, shared->owner());
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
