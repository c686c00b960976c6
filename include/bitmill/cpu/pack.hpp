// Making PackedWeights: in memory of their own or the caller's, whole or by ranges of rows.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "bitmill/core/buffer.hpp"
#include "bitmill/cpu/packing/pack_plan.hpp"

#if BITMILL_HEADER_ONLY
#include "bitmill/cpu/packing/packed_rows.hpp"
#endif

namespace BITMILL_PUBLIC {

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

/// Packs `count` rows from row `first` into their place in `memory`, which is for all of `w`.
/// Threads may pack different rows at once; ranges that start at multiples of 16 are fastest.
template <Format... Formats>
Status pack_rows(const WeightsView& w, std::size_t first, std::size_t count,
                 std::span<std::byte> memory, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options, detail::accepted_formats<Formats...>);
  if (!plan.ok()) return plan.status();
  if (first > w.rows || count > w.rows - first)
    return detail::invalid_argument("W has ", w.rows, " rows, so no ", count, " from row ", first);
  return detail::pack_range<detail::reached_formats<Formats...>>(*plan, {first, first + count},
                                                                 memory);
}

/// Packs into the caller's memory, which must outlive the result. It may have any alignment; 64
/// bytes is fastest.
template <Format... Formats>
Result<PackedWeights> pack_into(const WeightsView& w, std::span<std::byte> memory,
                                PackOptions options = {}) {
  if (Status status = pack_rows<Formats...>(w, 0, w.rows, memory, options); !status.ok())
    return status;
  return packed_view(w, memory, options);
}

/// Packs into memory that the result owns.
template <Format... Formats>
Result<PackedWeights> pack(const WeightsView& w, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options, detail::accepted_formats<Formats...>);
  if (!plan.ok()) return plan.status();
  const auto shared = detail::Shared<detail::Buffer>::create();
  if (!shared.ok()) return shared.status();
  detail::Buffer& memory = **shared;
  if (Status status = memory.reserve(plan->shape.bytes_with_scales()); !status.ok()) return status;
  std::byte* const data = memory.data();
  if (Status status = detail::pack_range<detail::reached_formats<Formats...>>(
          *plan, {0, w.rows}, {data, memory.size()});
      !status.ok())
    return status;
  return detail::packed_at(plan->shape, data, shared->owner());
}

}  // namespace BITMILL_PUBLIC
