#include <atomic>
#include <thread>

#include "support/test_helpers.hpp"

namespace bitmill {
namespace {

TEST(ParallelFor, VisitsEachIndexOnce) {
  for (const unsigned threads : {1U, 2U, 9U}) {
    Context context = Context::create({.threads = threads}).value();
    for (const std::size_t count : {0U, 1U, 1000U}) {
      std::vector<int> visits(count);
      ASSERT_OK(
          context.parallel_for(count, [&](std::size_t begin, std::size_t end, unsigned thread) {
            EXPECT_LT(thread, threads);
            for (std::size_t i = begin; i < end; ++i) ++visits[i];
          }));
      EXPECT_EQ(visits, std::vector<int>(count, 1));
    }
  }
}

TEST(ParallelFor, RunsOnSeveralThreadsAtOnce) {
  Context context = Context::create({.threads = 2}).value();
  std::atomic<unsigned> arrived = 0;
  ASSERT_OK(context.parallel_for(2, [&](std::size_t, std::size_t, unsigned thread) {
    arrived |= 1U << thread;
    while (arrived != 3) std::this_thread::yield();
  }));
}

TEST(ParallelFor, RefusesToNestOrToRunWithoutThreads) {
  Context context = Context::create().value();
  const auto nothing = [](std::size_t, std::size_t, unsigned) {};
  Status inner;
  ASSERT_OK(context.parallel_for(1, [&](auto...) { inner = context.parallel_for(1, nothing); }));
  EXPECT_TRUE(support::refused(inner, {"is running"}));

  const Context taken = std::move(context);
  // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
  EXPECT_TRUE(support::refused(context.parallel_for(1, nothing), {"moved from"}));
}

}  // namespace
}  // namespace bitmill
