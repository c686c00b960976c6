// The front door for engines that bring their own threads and memory.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "bitmill/cpu/driver/job.hpp"

namespace bitmill {

struct TaskOptions {
  unsigned threads = 1;  ///< The most that will run it.
  Isa isa = Isa::best;
  MatmulOptions matmul{};
  std::optional<Routing> routing{};  ///< For a mixture of experts.
};

}  // namespace bitmill

namespace BITMILL_PUBLIC {

/// What matmul or matmul_experts would do, in two phases. Each of `threads` threads calls
///
///     task.prepare(workspace, thread, threads);
///     barrier();
///     task.compute(workspace, thread, threads);
///
/// Y is whole, and the workspace free, once all have returned. A task never changes: it may run
/// again on new values of X and the ids, and threads may as well each make their own from the same
/// arguments. It borrows the caller's memory, and keeps alive that of packed weights, ternary
/// weights and PreparedActivations. It allocates nothing unless it refuses.
class Task {
 public:
  /// Checks all but the ids, which only `prepare` reads.
  BITMILL_ENTRY static Result<Task> create(const AnyInput& x,
                                           detail::ListOf<Projection> projections,
                                           const TaskOptions& options = {});

  /// At any alignment. It depends on the shapes and the options, and on no value.
  std::size_t workspace_bytes() const { return phases_.workspace_bytes(); }

  /// Rounds this thread's share of X. Thread 0 also groups the tokens by expert.
  BITMILL_ENTRY Status prepare(std::span<std::byte> workspace, unsigned thread,
                               unsigned threads) const;

  /// Claims work until none is left, so a slow thread delays nobody. With a bad id, or a workspace
  /// that was not prepared for this run, every thread gets the error and Y is untouched.
  BITMILL_ENTRY Status compute(std::span<std::byte> workspace, unsigned thread,
                               unsigned threads) const;

 private:
  explicit Task(unsigned threads) : phases_{threads} {}

  void keep_alive(const AnyInput& x, std::span<const Projection> projections) {
    auto owner = owners_.begin();
    if (const auto& prepared = detail::ViewAccess::view(x).prepared) *owner++ = prepared->owner();
    for (const Projection& projection : projections) {
      *owner++ = detail::WeightsAccess::owner(projection.w);
      if (projection.gate) *owner++ = detail::WeightsAccess::owner(*projection.gate);
    }
  }

  detail::TwoPhases<detail::Job> phases_;
  std::array<detail::Owner, 1 + 2 * max_projections> owners_;  // of X, and of each W and gate
};

#if BITMILL_DEFINES

Result<Task> Task::create(const AnyInput& x, detail::ListOf<Projection> projections,
                          const TaskOptions& options) {
  const auto isa = detail::resolve_isa(options.isa);
  if (!isa.ok()) return isa.status();
  if (Status status = detail::check_task_threads(options.threads); !status.ok()) return status;
  Task task(options.threads);
  const detail::Request request{detail::ViewAccess::view(x), projections,
                                options.routing ? &*options.routing : nullptr, options.matmul};
  if (Status status = task.phases_.job.check(request, *isa, detail::host_tuning(), options.threads);
      !status.ok())
    return status;
  task.keep_alive(x, projections);
  return task;
}

Status Task::prepare(std::span<std::byte> workspace, unsigned thread, unsigned threads) const {
  return phases_.prepare(workspace, thread, threads);
}

Status Task::compute(std::span<std::byte> workspace, unsigned thread, unsigned threads) const {
  return phases_.compute(workspace, thread, threads);
}

#endif

}  // namespace BITMILL_PUBLIC
