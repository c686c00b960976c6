#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "bitmill/cpu/platform/thread_pool.hpp"

namespace bitmill::support {

/// Holds each of `threads` threads until all have come. It serves once.
///
/// std::latch and std::barrier would do, but where libstdc++ 12 has no futex, as on Windows, they
/// can miss their wake-up and wait for ever.
class Rendezvous {
 public:
  explicit Rendezvous(std::size_t threads) : missing_(threads) {}

  void arrive_and_wait() {
    std::unique_lock lock(mutex_);
    if (--missing_ == 0) all_here_.notify_all();
    all_here_.wait(lock, [this] { return missing_ == 0; });
  }

 private:
  std::size_t missing_;
  std::mutex mutex_;
  std::condition_variable all_here_;
};

/// Calls `visit(thread)` once on each thread: none leaves its item until all have one.
template <class Visit>
void on_every_thread(detail::ThreadPool& pool, Visit visit) {
  Rendezvous arrived(pool.threads());
  pool.for_ranges(pool.threads(), [&](std::size_t, std::size_t, std::size_t thread) {
    visit(thread);
    arrived.arrive_and_wait();
  });
}

}  // namespace bitmill::support
