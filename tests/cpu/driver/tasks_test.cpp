// Mixtures of experts, and the phases on the caller's threads.

#include <random>
#include <string>
#include <thread>

#include "cpu/driver/fixture.hpp"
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

/// Expert 0 gets about half of the visits, and the last gets none. Some are skipped.
Matrix<std::int32_t> random_ids(std::size_t tokens, std::size_t slots, std::size_t experts) {
  std::mt19937 random(7);
  Matrix<std::int32_t> ids{tokens, slots};
  for (std::int32_t& id : ids.values)
    id = static_cast<std::int32_t>(random() % 2 * (random() % (experts - 1)));
  for (std::size_t visit = 1; visit < ids.values.size(); visit += 5)
    ids.values[visit] = Routing::skip;
  return ids;
}

TEST_P(Tasks, GiveEachVisitItsExpertsProduct) {
  const std::size_t experts = 7, slots = 3, n = 48;
  const auto bias = random_floats(experts * n, 5);
  const std::vector<float> zeros(n);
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
            const std::int32_t id = ids.values[visit];
            const float* expected = id == Routing::skip ? zeros.data()
                                                        : all.row(visit * x_slots / slots).data +
                                                              static_cast<std::size_t>(id) * n;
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
  const auto bytes = constant_rows(experts, [](std::size_t expert) { return expert + 1; });
  const Matrix x = filled(tokens, cols, 127);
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

TEST_P(Tasks, ClearOrKeepTheRowOfASkippedSlot) {
  const std::size_t experts = 4, n = 16;
  const auto bytes = constant_rows(experts * n, [](std::size_t row) { return row / n + 1; });
  const WeightsView w{Format::Q8_0, bytes, experts * n, 32};
  const Matrix x = filled(1, 32, 127);
  const auto expect_rows = [&](const std::vector<std::int32_t>& ids, bool accumulate,
                               const std::vector<float>& expected) {
    Matrix y = filled(ids.size(), n + 1, 7);  // the last column is no part of Y
    const MatrixView<float> view{y.values.data(), y.rows, n, y.cols};
    ASSERT_OK(matmul_experts(context(), x.view(), {{ids.data(), 1, ids.size()}, experts},
                             {{.w = w, .y = view, .accumulate = accumulate}}));
    for (std::size_t i = 0; i < y.values.size(); ++i)
      ASSERT_EQ(y.values[i], i % y.cols == n ? 7 : expected[i / y.cols]) << i;
  };
  expect_rows({2, -1, 0}, false, {12192, 0, 4064});
  expect_rows({2, -1, 0}, true, {12199, 7, 4071});
  expect_rows({3, 2, -1, 1, 0}, false, {16256, 12192, 0, 8128, 4064});
  expect_rows({-1}, true, {7});
  expect_rows(std::vector(3000, -1), false, std::vector<float>(3000));  // several items of work

  const std::vector<std::int32_t> ids{-1, 0};
  Matrix<Half> halves{2, n, std::vector<Half>(2 * n, {0xFFFF})};
  ASSERT_OK(
      matmul_experts(context(), x.view(), {{ids.data(), 1, 2}, experts}, {{w, halves.view()}}));
  for (std::size_t i = 0; i < 2 * n; ++i)
    EXPECT_EQ(halves.values[i].bits, detail::float_to_half(i < n ? 0.0F : 4064.0F)) << i;
}

INSTANTIATE_TEST_SUITE_P(, Tasks, all_isas(), testing::PrintToStringParamName());

/// Sixteen rows of ones.
struct TaskOfOnes : testing::Test {
  Context context = *Context::create();
  std::vector<std::byte> bytes = constant_rows(16, [](std::size_t) { return 1; });
  WeightsView w{Format::Q8_0, bytes, 16, 32};
  Matrix<> x = filled(1, 32, 127);
  Matrix<> y = unwritten(1, 16);

  bool gives(const Task& task, float value) {
    std::fill(y.values.begin(), y.values.end(), NAN);
    return all_ok(run(task, 1)) && y.values == filled(1, 16, value).values;
  }
};

TEST_F(TaskOfOnes, ReadsWhatItsPreparedActivationsHoldNow) {
  PreparedActivations prepared;
  ASSERT_OK(prepared.prepare(context, x.view(), {w}));
  const Task task = *Task::create(prepared, {{w, y.view()}});

  ASSERT_OK(prepared.prepare(context, filled(4096, 32, 1).view(), {w}));  // in new memory
  std::vector<std::byte> workspace(task.workspace_bytes());
  for (const auto phase : {&Task::prepare, &Task::compute})
    EXPECT_TRUE(refused((task.*phase)(workspace, 0, 1), {"1 x 32", "4096 x 32"}));
  ASSERT_OK(prepared.prepare(context, x.view(), {w}, {Activations::f32}));
  EXPECT_TRUE(refused(task.prepare(workspace, 0, 1), {"projection 0", "not prepared for"}));
  if (context.isa() != Isa::portable) {
    Context portable = *Context::create({.isa = Isa::portable});
    ASSERT_OK(prepared.prepare(portable, x.view(), {w}));
    EXPECT_TRUE(refused(task.prepare(workspace, 0, 1), {"prepared for portable"}));
  }
  EXPECT_TRUE(untouched(y));

  ASSERT_OK(prepared.prepare(context, x.view(), {w}));
  EXPECT_TRUE(gives(task, 4064));
  const Layer floats({Format::F16, Kept::in_place}, 1, 32, 1);  // whose form of X comes first
  ASSERT_OK(prepared.prepare(context, filled(1, 32, -127).view(), {floats.any(), w}));
  EXPECT_TRUE(gives(task, -4064));
  prepared = {};
  EXPECT_TRUE(gives(task, -4064));
}

TEST_F(TaskOfOnes, RefusesAWorkspaceThatItHasNotPrepared) {
  Matrix other_y = unwritten(1, 16);
  const Task task = *Task::create(x.view(), {{w, y.view()}});
  const Task other = *Task::create(x.view(), {{w, other_y.view()}});
  for (const std::byte filler : {std::byte{0}, std::byte{0xA5}, std::byte{0xFF}}) {
    std::vector<std::byte> workspace(task.workspace_bytes(), filler);
    EXPECT_TRUE(refused(task.compute(workspace, 0, 1), {"call prepare first"}));
    ASSERT_OK(task.prepare(workspace, 0, 1));
    ASSERT_OK(other.prepare(workspace, 0, 1));
    EXPECT_TRUE(refused(task.compute(workspace, 0, 1), {"call prepare first"}));
  }
  EXPECT_TRUE(untouched(y));
}

TEST_F(TaskOfOnes, NeedsEveryThreadToPrepareEveryRun) {
  const auto make = [&] { return *Task::create(x.view(), {{w, y.view()}}, {.threads = 3}); };
  std::vector<std::byte> workspace(make().workspace_bytes());
  const auto prepare = [&](std::initializer_list<unsigned> some, unsigned threads) {
    for (const unsigned thread : some) ASSERT_OK(make().prepare(workspace, thread, threads));
  };
  const auto expect_refusal = [&](std::string_view words) {
    for (const unsigned thread : {0U, 1U, 2U})
      EXPECT_TRUE(refused(make().compute(workspace, thread, 3), {words}));
    EXPECT_TRUE(untouched(y));
  };
  const auto expect_product = [&] {
    for (const unsigned thread : {2U, 0U, 1U}) ASSERT_OK(make().compute(workspace, thread, 3));
    EXPECT_EQ(y.values, filled(1, 16, 4064).values);
    std::fill(y.values.begin(), y.values.end(), NAN);
  };

  prepare({2, 1, 0}, 3);
  expect_product();
  expect_refusal("call prepare again");
  prepare({0, 1}, 3);
  expect_refusal("thread 2 of 3 has not called prepare");
  prepare({1, 2}, 3);
  expect_refusal("call prepare again");
  prepare({0}, 2);  // the others cut X into three shares
  expect_refusal("thread 1 of 2 has not called prepare");
  prepare({0}, 1);  // one thread may prepare for all
  expect_product();
}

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
  for (const std::int32_t id : {3, -2, INT32_MIN}) {
    ids.values[0] = Routing::skip;  // whose row must not be cleared either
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
