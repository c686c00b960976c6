// The two ways to run a job: on a context's threads, or in two phases on the caller's. A job has
//
//   workspace_bytes()                 the workspace starts at a cache line
//   plan(workspace)                   numbers the items of work, and returns how many they are
//   prepare(workspace, ...)           beside `plan`, on a ThreadPool or as one of some threads
//   verdict(workspace)                an error that `plan` has found, which then left no items
//   compute(workspace, items, thread)
//
// and for the caller's threads `fingerprint()`, `user_of(memory)` and `check_refill()`.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/rows.hpp"
#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/driver/roll_call.hpp"
#include "bitmill/cpu/platform/teams.hpp"

namespace BITMILL_DETAIL {

/// Gives the parts of a workspace their places, each at a cache line.
class WorkspaceLayout {
 public:
  explicit WorkspaceLayout(std::size_t first_bytes) : end_(round_up(first_bytes, cache_line)) {}

  std::size_t take(std::optional<std::size_t> bytes) {
    const std::size_t start = end_.value_or(0);
    end_ = end_ && bytes ? checked_add(*end_, *bytes) : std::nullopt;
    end_ = end_ && *end_ < PTRDIFF_MAX ? std::optional(round_up(*end_, cache_line)) : std::nullopt;
    return start;
  }

  Status finish(std::size_t& bytes) const {
    bytes = end_.value_or(0);
    return end_ ? Status()
                : error(StatusCode::resource_exhausted, "the workspace does not fit in memory");
  }

 private:
  std::optional<std::size_t> end_;
};

/// The same for jobs made from the same arguments, and most likely not for jobs on other memory or
/// of another shape.
struct Fingerprint {
  std::uint64_t value = 0;

  void mix(std::uint64_t word) {
    value = (std::rotl(value, 29) ^ word) * 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio
  }
  void mix(const void* address) { mix(reinterpret_cast<std::uintptr_t>(address)); }
};

/// `State` is ContextState.
template <class State, class Job>
Status run_on_context(State& state, const Job& job) {
  return with_sole_use(state, [&] {
    if (Status status = state.scratch.reserve(job.workspace_bytes()); !status.ok()) return status;
    std::byte* const workspace = state.scratch.data();
    const std::size_t items = job.plan(workspace);
    if (Status status = job.verdict(workspace); !status.ok()) return status;
    job.prepare(workspace, state.pool);
    state.pool.for_ranges(items, [&](std::size_t begin, std::size_t end, std::size_t thread) {
      job.compute(workspace, {begin, end}, thread);
    });
    return Status();
  });
}

inline Status check_task_threads(unsigned threads) {
  if (threads != 0 && threads <= max_threads) return {};
  return invalid_argument("a task needs 1 to ", max_threads, " threads, got ", threads);
}

/// From its first cache line, the workspace is | roll call | the teams' shares | the job's memory
/// |.
template <class Job>
struct TwoPhases {
  unsigned most_threads;
  Job job{};

  std::size_t workspace_bytes() const { return cache_line - 1 + job_at() + job.workspace_bytes(); }

  Status prepare(std::span<std::byte> workspace, unsigned thread, unsigned threads) const {
    const auto start = checked_start(workspace, thread, threads);
    if (!start.ok()) return start.status();
    if (thread == 0) {
      std::uninitialized_default_construct_n(shares(*start), teams_for(threads));
      Teams(shares(*start), threads).open(job.plan(*start + job_at()));
    }
    job.prepare(*start + job_at(), thread, threads);
    RollCall(*start, job.fingerprint()).sign_in(thread, threads);
    return {};
  }

  Status compute(std::span<std::byte> workspace, unsigned thread, unsigned threads) const {
    const auto start = checked_start(workspace, thread, threads);
    if (!start.ok()) return start.status();
    const RollCall roll_call(*start, job.fingerprint());
    if (Status status = roll_call.admit(threads); !status.ok()) return status;
    std::byte* const memory = *start + job_at();
    Teams(shares(*start), roll_call.preparers()).work(thread, [&](Range items) {
      job.compute(memory, items, thread);
    });
    return job.verdict(memory);
  }

 private:
  Share* shares(std::byte* start) const {
    return reinterpret_cast<Share*>(start + RollCall::bytes(most_threads));
  }

  std::size_t job_at() const {
    return RollCall::bytes(most_threads) + teams_for(most_threads) * sizeof(Share);
  }

  Result<std::byte*> checked_start(std::span<std::byte> workspace, unsigned thread,
                                   unsigned threads) const {
    if (thread >= threads)
      return invalid_argument("there is no thread ", thread, " among ", threads);
    if (threads > most_threads) {
      return invalid_argument("the task was made for at most ", most_threads, " threads, got ",
                              threads);
    }
    const std::size_t bytes = workspace_bytes();
    if (workspace.size() < bytes)
      return invalid_argument("the workspace needs ", bytes, " bytes, got ", workspace.size());
    if (workspace.data() == nullptr) return invalid_argument("the workspace is null");
    if (const char* user = job.user_of({workspace.data(), 1, bytes, bytes}))
      return invalid_argument("the workspace overlaps ", user);
    if (Status status = job.check_refill(); !status.ok()) return status;
    return workspace.data() + (0 - reinterpret_cast<std::uintptr_t>(workspace.data())) % cache_line;
  }
};

}  // namespace BITMILL_DETAIL
