// Mixtures of experts, and the phases on the caller's threads.

#include <random>
#include <string>
#include <thread>

#include "cpu/engine/fixture.hpp"
#include "support/guarded_buffer.hpp"
#include "support/rendezvous.hpp"

namespace bitmill::support::tasks_test {
namespace {

constexpr std::size_t k = 256;

/// In a workspace of just the size asked for, with a guard page after it. Gives each thread's
/// verdict.
std::vector<Status> run(const Task& task, unsigned threads, std::size_t misalignment = 0) {
  const GuardedBuffer workspace(std::vector(task.workspace_bytes(), std::byte{0xA5}), Guard::after,
                                misalignment);
  std::vector<Status> verdicts(threads);
  Rendezvous barrier(threads);
  std::vector<std::jthread> workers;
  for (unsigned thread = 0; thread < threads; ++thread) {
    workers.emplace_back([&, thread] {
      EXPECT_TRUE(succeeded(task.prepare(workspace.bytes(), thread, threads)));
      barrier.arrive_and_wait();
      verdicts[thread] = task.compute(workspace.bytes(), thread, threads);
    });
  }
  workers.clear();
  return verdicts;
}

bool all_ok(const std::vector<Status>& verdicts) {
  return std::all_of(verdicts.begin(), verdicts.end(), [](const Status& s) { return s.ok(); });
}

class Tasks : public EngineFixture {};

TEST_P(Tasks, HaveTheBitsOfAContextOnAnyNumberOfThreads) {
  const std::size_t n = 300;
  const Layer other({Format::Q5_0, Kept::packed}, n, k, 2);
  for (const Kind kind : kinds) {
    const Layer layer(kind, n, k, 1);
    for (const std::size_t m : {1U, 7U, 40U}) {
      Matrix<> x{m, k};
      Matrix<> plain{m, n}, gated{m, n};
      const Projection both[] = {{layer.any(), plain.view()},
                                 {.w = other.any(), .y = gated.view(), .gate = layer.any()}};
      const auto task = Task::create(x.view(), both, {.threads = 9, .isa = GetParam()});
      ASSERT_OK(task.status());
      for (const unsigned threads : {1U, 2U, 9U}) {
        const auto values = random_floats(m * k, threads);  // one task, new values
        std::copy(values.begin(), values.end(), x.values.begin());
        ASSERT_TRUE(all_ok(run(*task, threads, threads)));
        EXPECT_EQ(plain.values, layer.times(context(), x.view()).values) << name(kind.format);
        const Matrix by_task = gated;
        ASSERT_OK(matmul(context(), x.view(), both));
        EXPECT_EQ(by_task.values, gated.values) << name(kind.format);
      }
    }
  }
}

/// Expert 0 gets about half of the visits, and the last gets none.
Matrix<std::int32_t> random_ids(std::size_t tokens, std::size_t slots, std::size_t experts) {
  std::mt19937 random(7);
  Matrix<std::int32_t> ids{tokens, slots};
  for (std::int32_t& id : ids.values)
    id = static_cast<std::int32_t>(random() % 2 * (random() % (experts - 1)));
  return ids;
}

TEST_P(Tasks, GiveEachVisitItsExpertsProduct) {
  const std::size_t experts = 7, slots = 3, n = 48;
  const auto bias = random_floats(experts * n, 5);
  for (const Kind kind : std::span(kinds).first(7)) {
    const Layer stack(kind, experts * n, k, 1);
    const Layer gate({Format::Q5_K, Kept::packed}, experts * n, k, 2);
    for (const std::size_t tokens : {1U, 4U, 90U}) {
      const auto ids = random_ids(tokens, slots, experts);
      const Routing routing{ids.view(), experts};
      for (const std::size_t x_slots : {std::size_t{1}, slots}) {
        const Matrix x = random_matrix(tokens * x_slots, k, 3);
        Matrix all = unwritten(x.rows, experts * n);  // every token with every expert
        ASSERT_OK(matmul(context(), x.view(),
                         {{.w = stack.any(), .y = all.view(), .bias = bias, .gate = gate.any()}}));

        Matrix y = unwritten(tokens * slots, n);
        const Projection routed{.w = stack.any(),
                                .y = BatchView<float>{y.values.data(), tokens, slots, n},
                                .bias = bias,
                                .gate = gate.any()};
        const auto check = [&] {
          for (std::size_t visit = 0; visit < y.rows; ++visit) {
            const float* expected = all.row(visit * x_slots / slots).data +
                                    static_cast<std::size_t>(ids.values[visit]) * n;
            ASSERT_TRUE(std::equal(expected, expected + n, y.row(visit).data))
                << name(kind.format) << ", visit " << visit << " of " << y.rows;
          }
          std::fill(y.values.begin(), y.values.end(), NAN);
        };
        ASSERT_OK(matmul_experts(context(), x.view(), routing, {routed}));
        check();
        ASSERT_TRUE(
            all_ok(run(*Task::create(x.view(), {routed}, {3, GetParam(), {}, routing}), 3)));
        check();
        PreparedActivations prepared;
        ASSERT_OK(prepared.prepare(context(), x.view(), {stack.any(), gate.any()}));
        ASSERT_OK(matmul_experts(context(), prepared, routing, {routed}));
        check();
      }
    }
  }
}

TEST_P(Tasks, TakeManyExperts) {
  const std::size_t experts = 512, tokens = 8192, slots = 8, cols = 32;
  std::vector<std::byte> bytes;
  for (std::size_t expert = 0; expert < experts; ++expert) {  // Q8_0: a scale of e + 1, and ones
    bytes.resize(bytes.size() + 2 + cols, std::byte{1});
    detail::write(&bytes[expert * (2 + cols)],
                  detail::float_to_half(static_cast<float>(expert + 1)));
  }
  const Matrix<> x{tokens, cols, std::vector<float>(tokens * cols, 127)};
  const auto padded = random_ids(tokens, slots + 1, experts);
  Matrix y = unwritten(tokens * slots, 1);
  ASSERT_OK(matmul_experts(context(), x.view(),
                           {{padded.values.data(), tokens, slots, slots + 1}, experts},
                           {{WeightsView{Format::Q8_0, bytes, experts, cols}, y.view()}}));
  for (std::size_t visit = 0; visit < y.rows; ++visit) {
    const std::int32_t id = padded.row(visit / slots).data[visit % slots];
    ASSERT_EQ(y.values[visit], static_cast<float>(4064 * (id + 1)));
  }
}

INSTANTIATE_TEST_SUITE_P(, Tasks, all_isas(), testing::PrintToStringParamName());

struct TaskChecks : testing::Test {
  Context context = *Context::create();
  Layer stack{{Format::Q4_0, Kept::in_place}, 24, k, 1};
  Matrix<> x = random_matrix(2, k, 2);
  Matrix<std::int32_t> ids{2, 2, {0, 1, 2, 1}};
  Matrix<> y = unwritten(4, 8);

  Status route(std::size_t experts, const AnyWeights& w) {
    return matmul_experts(context, x.view(), {ids.view(), experts}, {{w, y.view()}});
  }

  void TearDown() override { EXPECT_TRUE(untouched(y)); }
};

TEST_F(TaskChecks, ABadIdIsAnErrorOnEveryThread) {
  const auto task = Task::create(x.view(), {{stack.any(), y.view()}},
                                 {.threads = 3, .routing = Routing{ids.view(), 3}});
  for (const std::int32_t id : {3, -1, INT32_MIN}) {
    ids.values[3] = id;
    const std::string named = "token 1 has the id " + std::to_string(id) + " in slot 1";
    EXPECT_TRUE(refused(route(3, stack.any()), {named, "3 experts"}));
    for (const Status& verdict : run(*task, 3)) EXPECT_TRUE(refused(verdict, {named}));
  }
}

TEST_F(TaskChecks, ExpertsMustFitTheirWeights) {
  EXPECT_TRUE(refused(route(0, stack.any()), {"experts, got 0"}));
  EXPECT_TRUE(refused(route(5, stack.any()), {"24 rows", "5 experts"}));
  EXPECT_TRUE(refused(route(4, stack.any()), {"8 columns", "6"}));
  EXPECT_TRUE(refused(route(3, *pack(stack.view())), {"multiple of 16", "8"}));
  EXPECT_TRUE(refused(route(3, *random_trits(24, k, 0.4, 0, 1).weights()), {"TernaryWeights"},
                      StatusCode::unsupported));
  x = random_matrix(3, k, 2);
  EXPECT_TRUE(refused(route(3, stack.any()), {"X has 3 rows", "2 x 2"}));
}

TEST_F(TaskChecks, ThreadsAndWorkspaceMustFitTheTask) {
  const Projection projection{stack.any(), y.view()};
  const Routing routing{ids.view(), 3};
  EXPECT_TRUE(
      refused(Task::create(x.view(), {projection}, {.threads = 0}).status(), {"threads, got 0"}));
  const auto task = Task::create(x.view(), {projection}, {.threads = 2, .routing = routing});
  std::vector<std::byte> workspace(task->workspace_bytes());
  const std::string size = std::to_string(workspace.size());
  for (const auto phase : {&Task::prepare, &Task::compute}) {
    EXPECT_TRUE(refused((*task.*phase)(workspace, 2, 2), {"no thread 2"}));
    EXPECT_TRUE(refused((*task.*phase)(workspace, 0, 3), {"at most 2", "3"}));
    EXPECT_TRUE(refused((*task.*phase)(std::span(workspace).subspan(1), 0, 2), {"needs", size}));
  }
  const MatrixView<float> inside{reinterpret_cast<float*>(workspace.data()), 4, 8};
  const auto careless =
      Task::create(x.view(), {{stack.any(), inside}}, {.threads = 2, .routing = routing});
  EXPECT_TRUE(refused(careless->prepare(workspace, 0, 2), {"workspace overlaps a Y"}));
}

}  // namespace
}  // namespace bitmill::support::tasks_test
