// Telling the child of a fork from its parent.
#pragma once

#include <atomic>

#include "bitmill/core/status.hpp"

#if !defined(_WIN32)
#include <pthread.h>
#endif

namespace bitmill::detail {

/// A number that is never 0, and is greater in the child of a fork than in its parent. Unlike
/// getpid(), it costs no system call and does not repeat.
class Generation {
 public:
  /// Forks count from this call on.
  Status watch() {
#if !defined(_WIN32)
    // Two threads may both register, which does no harm. A lock could be held at a fork.
    if (!watching && pthread_atfork(nullptr, nullptr, [] { ++count; }) != 0)
      return error(StatusCode::resource_exhausted, "no memory for a fork handler");
#endif
    watching = true;
    count_ = &count;
    return {};
  }

  unsigned now() const { return count_->load(std::memory_order_relaxed); }

 private:
  static inline std::atomic<unsigned> count = 1;
  static inline std::atomic<bool> watching = false;

  // Each shared library may have a count of its own, and a context may pass from one to another.
  const std::atomic<unsigned>* count_ = &count;
};

}  // namespace bitmill::detail
