#include "bitmill/cpu/thread_pool.hpp"

#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <vector>

#include "bitmill/cpu/cpu_count.hpp"
#include "support/rendezvous.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::detail::thread_pool_test {
namespace {

/// Calls `visit(thread)` once on each thread: none leaves its item until all have one.
template <class Visit>
void on_every_thread(ThreadPool& pool, Visit visit) {
  support::Rendezvous arrived(pool.threads());
  pool.for_ranges(pool.threads(), [&](std::size_t, std::size_t, std::size_t thread) {
    visit(thread);
    arrived.arrive_and_wait();
  });
}

TEST(ThreadPool, CoversEachItemOnce) {
  for (const std::size_t threads : {1U, 2U, 3U, 8U}) {
    ThreadPool pool;
    ASSERT_OK(pool.start(threads));
    for (std::size_t count = 0; count < 1000; ++count) {
      std::vector<int> visits(count);
      pool.for_ranges(count, [&](std::size_t begin, std::size_t end, std::size_t thread) {
        for (std::size_t i = begin; i < end; ++i) visits[i] += thread < threads ? 1 : 2;
      });
      ASSERT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPool, WorkersAdoptTheCallersFloatMode) {
  ThreadPool pool;
  ASSERT_OK(pool.start(3));
  for (const int mode : {FE_UPWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    std::vector<long> rounded(3);
    const volatile float quarter = 0.25F;
    on_every_thread(pool, [&](std::size_t thread) { rounded[thread] = std::lrint(quarter); });
    EXPECT_EQ(rounded, std::vector<long>(3, mode == FE_UPWARD ? 1 : 0));
  }
}

#if defined(__linux__)
bool asleep(pid_t thread) {
  return read_text_file("/proc/self/task/" + std::to_string(thread) + "/status")
             .find("S (sleeping)") != std::string::npos;
}

TEST(ThreadPool, TheSameWorkersSleepWhenIdleAndWakeAgain) {
  ThreadPool pool;
  ASSERT_OK(pool.start(4));
  std::vector<pid_t> before(4);
  on_every_thread(pool, [&](std::size_t thread) { before[thread] = gettid(); });

  const auto all_asleep = [&] { return std::all_of(before.begin() + 1, before.end(), asleep); };
  bool slept = false;
  for (int tries = 0; tries < 3000 && !slept; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    slept = all_asleep();
  }
  EXPECT_TRUE(slept);

  std::vector<pid_t> after(4);
  on_every_thread(pool, [&](std::size_t thread) { after[thread] = gettid(); });
  EXPECT_EQ(after, before);
}
#endif

}  // namespace
}  // namespace bitmill::detail::thread_pool_test
