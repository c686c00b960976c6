// A context in the child of a fork, which has the parent's memory but none of its other threads.

#include "support/sanitizers.hpp"

// TSan ends a child that starts threads.
#if !defined(_WIN32) && !defined(BITMILL_UNDER_TSAN)

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <optional>
#include <thread>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "bitmill/cpu/driver/context_state.hpp"
#include "support/rendezvous.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::fork_test {
namespace {

/// Runs `check` in a child, which is ended if it hangs.
template <class Check>
testing::AssertionResult holds_in_a_child(const Check& check) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(check() ? 0 : 1);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child)
    return testing::AssertionFailure() << "no child";
  if (status == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the child's wait status is " << status;
}

class Fork : public testing::Test {
 protected:
  static constexpr std::size_t m = 8, n = 4096, k = 32, block_bytes = 34;

  void SetUp() override {
    for (std::size_t row = 0; row < n; ++row) detail::write_half(&ones_[row * block_bytes], 1.0F);
    auto created = Context::create({.threads = 4});
    ASSERT_OK(created.status());
    context.emplace(*std::move(created));
    ASSERT_TRUE(multiplies() && has_all_workers());
  }

  bool multiplies() {
    const std::vector<float> x(m * k, 127.0F);
    std::vector<float> y(m * n);
    return matmul(*context, {x.data(), m, k}, {Format::Q8_0, ones_, n, k}, {y.data(), m, n}).ok() &&
           y == std::vector<float>(m * n, 4064.0F);
  }

  bool has_all_workers() {
    std::atomic<unsigned> threads = 0;
    on_every_thread(state().pool, [&](std::size_t) { ++threads; });
    return threads == 4;
  }

  bool ends() {
    context.reset();
    return true;
  }

  /// The whole life of a context in a child.
  bool works_and_ends() { return multiplies() && multiplies() && has_all_workers() && ends(); }

  detail::ContextState& state() { return *detail::ContextAccess::state(*context); }

  std::optional<Context> context;

 private:
  std::vector<std::byte> ones_ = std::vector<std::byte>(n * block_bytes, std::byte{1});
};

TEST_F(Fork, BothProcessesMultiplyWhetherTheWorkersSpunOrSlept) {
  for (const int pause : {0, 50}) {
    ASSERT_TRUE(multiplies());
    std::this_thread::sleep_for(std::chrono::milliseconds(pause));
    EXPECT_TRUE(holds_in_a_child([&] { return works_and_ends(); }));
    EXPECT_TRUE(multiplies());
  }
}

TEST_F(Fork, AChildMayDestroyTheContextUnused) {
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_TRUE(holds_in_a_child([&] { return ends(); }));
}

TEST_F(Fork, AChildMayForkAgain) {
  const auto works_in_a_child = [&] { return holds_in_a_child([&] { return works_and_ends(); }); };
  EXPECT_TRUE(holds_in_a_child([&] {
    return works_in_a_child() && has_all_workers() && works_in_a_child() && works_and_ends();
  }));
}

TEST_F(Fork, AProductThatItCutsOffDoesNotHoldTheContextInTheChild) {
  Rendezvous all_inside(5), forked(5);
  std::thread caller([&] {
    EXPECT_TRUE(succeeded(detail::with_sole_use(state(), [&] {
      on_every_thread(state().pool, [&](std::size_t) {
        all_inside.arrive_and_wait();
        forked.arrive_and_wait();
      });
      return Status();
    })));
  });
  all_inside.arrive_and_wait();
  EXPECT_FALSE(multiplies());
  EXPECT_TRUE(holds_in_a_child([&] { return works_and_ends(); }));
  forked.arrive_and_wait();
  caller.join();
  EXPECT_TRUE(multiplies());
}

#ifdef __GLIBC__
TEST_F(Fork, AChildThatCannotStartThreadsMultipliesAlone) {
  EXPECT_TRUE(holds_in_a_child([&] {
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, SIZE_MAX / 4);
    return pthread_setattr_default_np(&impossible) == 0 && !Context::create({.threads = 2}).ok() &&
           multiplies() && ends();
  }));
}
#endif

}  // namespace
}  // namespace bitmill::support::fork_test

#endif
