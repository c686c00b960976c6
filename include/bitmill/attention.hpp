// bitmill: attention over a cache of floats or of quantized blocks, on the CPU.
//
// A row of Y has the same bits whatever the other rows, the threads, the paging and the tuned
// instruction set. A refused call leaves Y untouched.
#pragma once

#include <cstddef>
#include <span>

#include "bitmill/core/attention.hpp"
#include "bitmill/cpu/attention/job.hpp"
#include "bitmill/cpu/context.hpp"

namespace bitmill {

struct AttentionTaskOptions {
  unsigned threads = 1;  ///< The most that will run it.
  Isa isa = Isa::best;
};

}  // namespace bitmill

namespace BITMILL_PUBLIC {

/// Overwrites Y, on the context's threads.
BITMILL_ENTRY Status attend(Context& context, const Attention& attention);

/// What `attend` would do, in the two phases of a Task. It borrows all that the Attention names,
/// and `prepare` reads the sequences anew, so one task can serve while they grow. It allocates
/// nothing unless it refuses.
class AttentionTask {
 public:
  /// Checks all but what the sequences hold.
  BITMILL_ENTRY static Result<AttentionTask> create(const Attention& attention,
                                                    const AttentionTaskOptions& options = {});

  /// At any alignment. It does not depend on the number of keys.
  std::size_t workspace_bytes() const { return phases_.workspace_bytes(); }

  /// Thread 0 checks the sequences, and divides the work.
  BITMILL_ENTRY Status prepare(std::span<std::byte> workspace, unsigned thread,
                               unsigned threads) const;

  /// Claims work until none is left. With a bad sequence, or a workspace that was not prepared for
  /// this run, every thread gets the error and Y is untouched.
  BITMILL_ENTRY Status compute(std::span<std::byte> workspace, unsigned thread,
                               unsigned threads) const;

 private:
  explicit AttentionTask(unsigned threads) : phases_{threads} {}

  detail::TwoPhases<detail::AttentionJob> phases_;
};

#if BITMILL_DEFINES

BITMILL_ENTRY Status attend(Context& context, const Attention& attention) {
  const auto state = detail::checked_state(context);
  if (!state.ok()) return state.status();
  detail::AttentionJob job;
  const Status status = job.check(attention, context.isa(), context.threads());
  return status.ok() ? detail::run_on_context(**state, job) : status;
}

Result<AttentionTask> AttentionTask::create(const Attention& attention,
                                            const AttentionTaskOptions& options) {
  const auto isa = detail::resolve_isa(options.isa);
  if (!isa.ok()) return isa.status();
  if (Status status = detail::check_task_threads(options.threads); !status.ok()) return status;
  AttentionTask task(options.threads);
  if (Status status = task.phases_.job.check(attention, *isa, options.threads); !status.ok())
    return status;
  return task;
}

Status AttentionTask::prepare(std::span<std::byte> workspace, unsigned thread,
                              unsigned threads) const {
  return phases_.prepare(workspace, thread, threads);
}

Status AttentionTask::compute(std::span<std::byte> workspace, unsigned thread,
                              unsigned threads) const {
  return phases_.compute(workspace, thread, threads);
}

#endif

}  // namespace BITMILL_PUBLIC
