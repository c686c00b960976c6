// The threads that calls run on: one Context for the process, or those of PyTorch's OpenMP. A
// second pool beside PyTorch's would spin on the cores that the first one needs.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <span>

#include "common.hpp"

namespace bitmill::python {

struct Pool {
  std::mutex turn;  ///< Python's threads take turns, since each call uses every core.
  unsigned threads = 0;
  std::optional<Context> context;
};

Pool& pool();

/// Call it without the GIL.
template <class Run>
auto with_context(const Run& run) {
  Pool& own = pool();
  const std::lock_guard lock(own.turn);
  if (!own.context) return run(own.context.emplace(must(Context::create({own.threads}))));
  return run(*own.context);
}

/// Whether OpenMP's functions were given, in this process and not before a fork.
bool has_openmp();

using Phase =
    std::function<Status(std::span<std::byte> workspace, unsigned thread, unsigned threads)>;

void run_on_openmp(unsigned threads, std::size_t workspace_bytes, const Phase& prepare,
                   const Phase& compute);

/// For a Task or an AttentionTask.
template <class AnyTask>
void run_on_openmp(unsigned threads, const Result<AnyTask>& task) {
  must(task.status());
  run_on_openmp(
      threads, task->workspace_bytes(), [&](auto... where) { return task->prepare(where...); },
      [&](auto... where) { return task->compute(where...); });
}

}  // namespace bitmill::python
