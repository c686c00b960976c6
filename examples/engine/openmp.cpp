// A gated MLP on OpenMP's threads and the program's own memory. bitmill starts no thread here.

#include <omp.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <vector>

#include "common.hpp"

using namespace bitmill;
using namespace example;

int main() {
  constexpr std::size_t tokens = 24, width = 512, hidden_width = 1024;
  const Mlp mlp = Mlp::random(width, hidden_width);
  const Matrix x = random_matrix(tokens, width, 1);
  Matrix hidden{tokens, hidden_width}, y{tokens, width};

  // Making a task reads no activations, so a whole graph can be planned before any of it runs.
  const TaskOptions options{.threads = static_cast<unsigned>(omp_get_max_threads())};
  const Task tasks[] = {
      Task::create(x.view(), {{.w = mlp.up, .y = hidden.view(), .gate = mlp.gate}}, options)
          .value(),
      Task::create(hidden.view(), {{.w = mlp.down, .y = y.view()}}, options).value()};
  std::vector<std::byte> workspace(
      std::max(tasks[0].workspace_bytes(), tasks[1].workspace_bytes()));

  std::vector<Status> failures(options.threads);
#pragma omp parallel
  {
    const auto thread = static_cast<unsigned>(omp_get_thread_num());
    const auto threads = static_cast<unsigned>(omp_get_num_threads());
    Status& status = failures[thread];  // a thread that fails must still come to the barriers
    for (const Task& task : tasks) {
      if (status.ok()) status = task.prepare(workspace, thread, threads);
#pragma omp barrier  // all of X is rounded
      if (status.ok()) status = task.compute(workspace, thread, threads);
#pragma omp barrier  // all of Y is written, and the workspace is free
    }
  }
  for (const Status& status : failures) status.require();

  Context context = Context::create().value();
  const bool same = y.values == mlp(context, x).values;
  std::printf("%u OpenMP threads give %s bits as one thread of bitmill's\n", options.threads,
              same ? "the same" : "NOT the same");
  return same ? 0 : 1;
}
