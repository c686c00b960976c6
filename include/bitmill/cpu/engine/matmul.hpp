// The front door for several projections of one X, on a context.
#pragma once

#include <initializer_list>
#include <span>

#include "bitmill/cpu/engine/job.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

template <class Deferred>  // a template, so that only files that call it compile it
Status run_job(Context& context, const AnyInput& x, std::span<const Projection> projections,
               const Routing* routing, const MatmulOptions& options) {
  const auto checked = checked_state(context);
  if (!checked.ok()) return checked.status();
  ContextState& state = **checked;
  Job job;
  if (Status status = job.init(x, projections, routing, state.isa, state.pool.threads(), options);
      !status.ok())
    return status;

  return with_sole_use(state, [&] {
    if (Status status = state.scratch.reserve(job.workspace_bytes()); !status.ok()) return status;
    std::byte* const workspace = state.scratch.data();
    job.plan(workspace);
    if (Status status = job.verdict(workspace); !status.ok()) return status;
    job.prepare(workspace, state.pool);
    state.pool.for_ranges(Job::state(workspace).items,
                          [&](std::size_t begin, std::size_t end, std::size_t thread) {
                            job.compute(workspace, {begin, end}, thread);
                          });
    return Status();
  });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

/// Runs up to `max_projections` products over one X. X is rounded once for each length of block
/// among the weights, and the threads share all the work in one loop. A refused call leaves every Y
/// untouched.
template <class Deferred = void>
Status matmul(Context& context, const AnyInput& x, std::span<const Projection> projections,
              MatmulOptions options = {}) {
  return detail::run_job<Deferred>(context, x, projections, nullptr, options);
}

template <class Deferred = void>
Status matmul(Context& context, const AnyInput& x, std::initializer_list<Projection> projections,
              MatmulOptions options = {}) {
  return detail::run_job<Deferred>(context, x, {projections.begin(), projections.size()}, nullptr,
                                   options);
}

/// The same for a mixture of experts. Each W, gate and bias has the experts stacked in its rows.
/// Each Y has a row for each id, and X has one for each token or for each id.
template <class Deferred = void>
Status matmul_experts(Context& context, const AnyInput& x, const Routing& routing,
                      std::span<const Projection> projections, MatmulOptions options = {}) {
  return detail::run_job<Deferred>(context, x, projections, &routing, options);
}

template <class Deferred = void>
Status matmul_experts(Context& context, const AnyInput& x, const Routing& routing,
                      std::initializer_list<Projection> projections, MatmulOptions options = {}) {
  return detail::run_job<Deferred>(context, x, {projections.begin(), projections.size()}, &routing,
                                   options);
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
