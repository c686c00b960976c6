#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <system_error>
#include <thread>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/cpu/platform/affinity.hpp"
#include "bitmill/cpu/platform/generation.hpp"
#include "bitmill/cpu/platform/native_thread.hpp"

namespace bitmill::detail {

/// A place to wait for a condition on atomics: spinning at first, then asleep.
class WaitingRoom {
 public:
  template <class Condition>
  void wait_until(Condition ready) {
    if (ready()) return;
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    do {
      for (int i = 0; i < 64; ++i) {
        if (ready()) return;
        relax();
      }
      std::this_thread::yield();  // with more threads than CPUs, the awaited one may need this CPU
    } while (std::chrono::steady_clock::now() < deadline);

    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, ready);
    --sleepers_;
  }

  /// Call after a sequentially consistent write that may make the condition true.
  void notify() {
    if (sleepers_ == 0) return;
    { const std::lock_guard lock(mutex_); }  // whoever counted itself in is now really waiting
    wake_.notify_all();
  }

 private:
  /// Long enough to bridge the gap between two products of a model's layer.
  static constexpr std::chrono::microseconds spin_time{200};

  std::atomic<unsigned> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
};

/// The first `count` of the `left` items that end a loop.
struct Claim {
  std::size_t left;
  std::size_t count;

  Range among(std::size_t items) const { return {items - left, items - left + count}; }
};

/// Claims start long, for unbroken streams from memory, and shrink, so that all finish together.
inline std::optional<Claim> claim_items(std::atomic<std::size_t>& unclaimed, std::size_t threads) {
  for (std::size_t left = unclaimed; left != 0;) {
    const std::size_t count = (std::max)(left / (2 * threads), std::size_t{1});
    if (unclaimed.compare_exchange_weak(left, left - count)) return Claim{left, count};
  }
  return std::nullopt;
}

/// Persistent workers that share loops with the calling thread.
///
/// Threads claim items as they come, and a loop ends when its items are done, not when every worker
/// has reported. So a worker that is asleep, or has no CPU, delays nobody.
///
/// A fork copies the pool but not its workers. The child starts its own at its first loop.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  ~ThreadPool() {
    if (was_forked()) forget_workers();
    stopping_ = true;
    idle_.notify();
    workers_.reset();
  }

  /// Starts `threads - 1` workers. Call it once.
  Status start(std::size_t threads) {
    if (Status watching = generation_.watch(); !watching.ok()) return watching;
    workers_.reset(new (std::nothrow) Worker[threads - 1]);
    if (!workers_)
      return error(StatusCode::resource_exhausted, "no memory for ", threads, " threads");
    threads_ = threads;
    return start_workers();
  }

  std::size_t threads() const { return threads_; }
  unsigned generation() const { return generation_.now(); }

  /// Calls `body(begin, end, thread)` on ranges that cover [0, count) once, and returns when all
  /// are done. The caller is thread 0. One loop runs at a time.
  template <class Body>
  void for_ranges(std::size_t count, const Body& body) {
    if (count == 0) return;
    if (count == 1 || threads_ == 1) return body(std::size_t{0}, count, std::size_t{0});
    if (was_forked()) replace_workers();
    loop_ = {&call<Body>, &body, count, FloatMode()};
    unfinished_.store(count, std::memory_order_relaxed);
    unclaimed_ = count;
    idle_.notify();
    work(0);
    finishing_.wait_until([this] { return unfinished_ == 0; });
  }

 private:
  struct Loop {
    void (*call)(const void* body, std::size_t begin, std::size_t end,
                 std::size_t thread) = nullptr;
    const void* body = nullptr;
    std::size_t count = 0;
    FloatMode float_mode;
  };

  struct Worker {
    ThreadPool* pool = nullptr;
    std::size_t index = 0;
    NativeThread thread;

    void run() const {
      run_on(pool->cpus_);
      while (!pool->stopping_) {
        pool->work(index);
        pool->idle_.wait_until([this] { return pool->unclaimed_ != 0 || pool->stopping_; });
      }
    }
  };

  template <class Body>
  static void call(const void* body, std::size_t begin, std::size_t end, std::size_t thread) {
    (*static_cast<const Body*>(body))(begin, end, thread);
  }

  Status start_workers() {
    started_in_ = generation();
    if (threads_ == 1) return {};
    cpus_ = cpus_for_pool(threads_);
    for (std::size_t index = 1; index < threads_; ++index) {
      Worker& worker = workers_[index - 1];
      worker.pool = this;
      worker.index = index;
      if (const int failure = worker.thread.start(worker); failure != 0) {
        return error(StatusCode::resource_exhausted, "cannot start thread ", index + 1, " of ",
                     threads_, ": ", std::generic_category().message(failure));
      }
    }
    return {};
  }

  bool was_forked() const { return started_in_ != generation(); }

  /// The parent's threads may have been anywhere at the fork, even inside a lock. So the waiting
  /// rooms are built anew without being destroyed, which would wait for those threads.
  void forget_workers() {
    for (std::size_t index = 1; index < threads_; ++index) workers_[index - 1].thread.forget();
    std::construct_at(&idle_);
    std::construct_at(&finishing_);
    unclaimed_ = 0;
  }

  /// A worker that fails to start is no error here, since the others take its share.
  BITMILL_NOINLINE void replace_workers() {
    forget_workers();
    static_cast<void>(or_out_of_memory([this] { return start_workers(); }));
  }

  void work(std::size_t thread) {
    while (const auto claim = claim_items(unclaimed_, threads_)) {
      // Only now may loop_ be read: it cannot change while claimed items are unfinished.
      if (thread != 0) loop_.float_mode.adopt();
      const Range items = claim->among(loop_.count);
      loop_.call(loop_.body, items.begin, items.end, thread);
      if (unfinished_.fetch_sub(claim->count) == claim->count) finishing_.notify();
    }
  }

  alignas(cache_line) std::atomic<std::size_t> unclaimed_ = 0;
  std::atomic<std::size_t> unfinished_ = 0;
  Generation generation_;
  unsigned started_in_ = generation_.now();  ///< Of the process that the workers run in.
  std::atomic<bool> stopping_ = false;
  std::size_t threads_ = 1;
  Loop loop_;
  Cpus cpus_;
  WaitingRoom idle_;
  WaitingRoom finishing_;
  std::unique_ptr<Worker[]> workers_;
};

}  // namespace bitmill::detail
