// Making PackedWeights: in memory of their own or the caller's, whole or by ranges of rows.
#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/packing/pack_plan.hpp"

#if BITMILL_HEADER_ONLY
#include "bitmill/cpu/packing/packed_rows.hpp"
#endif

namespace BITMILL_DETAIL {

using PackRange = Status(const PackPlan& plan, Range rows, std::span<std::byte> memory);

BITMILL_ENTRY Status run_packing(Context& context, PackRange* pack_some, const PackPlan& plan,
                                 std::span<std::byte> memory);

#if BITMILL_DEFINES

BITMILL_ENTRY Status run_packing(Context& context, PackRange* pack_some, const PackPlan& plan,
                                 std::span<std::byte> memory) {
  const auto state = checked_state(context);
  if (!state.ok()) return state.status();
  return with_sole_use(**state, [&]() -> Status {
    // What can be refused does not depend on the rows, so packing none of them checks it all.
    if (Status status = pack_some(plan, {}, memory); !status.ok()) return status;
    const Range all{0, plan.shape.rows};
    (*state)->pool.for_ranges(
        ceil_div(all.end, bundle_rows), [&](std::size_t begin, std::size_t end, std::size_t) {
          const Range rows = all.piece(begin * bundle_rows, (end - begin) * bundle_rows);
          static_cast<void>(pack_some(plan, rows, memory));
        });
    return {};
  });
}

#endif

}  // namespace BITMILL_DETAIL

namespace BITMILL_PUBLIC {

/// The memory that `w` takes when packed. By default that is what its rows and any expert scales
/// take in a file.
inline Result<std::size_t> packed_bytes(const WeightsView& w, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options);
  if (!plan.ok()) return plan.status();
  return plan->shape.bytes_with_tables();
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

/// The same on a context's threads. Each page is first touched by the thread that fills it, so a
/// context that is pinned to a NUMA node brings fresh memory to that node.
template <Format... Formats>
Result<PackedWeights> pack_into(Context& context, const WeightsView& w, std::span<std::byte> memory,
                                PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options, detail::accepted_formats<Formats...>);
  if (!plan.ok()) return plan.status();
  detail::PackRange* const pack_some = detail::pack_range<detail::reached_formats<Formats...>>;
  if (Status status = detail::run_packing(context, pack_some, *plan, memory); !status.ok())
    return status;
  return detail::packed_at(plan->shape, memory.data());
}

/// Packs into memory that the result owns.
template <Format... Formats>
Result<PackedWeights> pack(const WeightsView& w, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options, detail::accepted_formats<Formats...>);
  if (!plan.ok()) return plan.status();
  return detail::in_own_memory(plan->shape, [&](std::span<std::byte> memory) {
    return pack_rows<Formats...>(w, 0, w.rows, memory, options);
  });
}

template <Format... Formats>
Result<PackedWeights> pack(Context& context, const WeightsView& w, PackOptions options = {}) {
  const auto plan = detail::plan_packing(w, options, detail::accepted_formats<Formats...>);
  if (!plan.ok()) return plan.status();
  return detail::in_own_memory(plan->shape, [&](std::span<std::byte> memory) {
    return pack_into<Formats...>(context, w, memory, options).status();
  });
}

}  // namespace BITMILL_PUBLIC
