// What the pool costs: 1000 small products on pools of several sizes. Confine it to two CPUs
// (taskset -c 0,1) to see whether surplus threads get in the way.

#include <benchmark/benchmark.h>

#include <vector>

#include "support/library.hpp"
#include "support/random_data.hpp"

namespace bitmill::bench {
namespace {

void small_products(benchmark::State& state) {
  const auto size = static_cast<std::size_t>(state.range(0));
  auto context = Context::create({.threads = static_cast<unsigned>(state.range(1))});
  if (!context.ok()) return state.SkipWithError(context.status().message().c_str());

  const auto bytes = support::random_weights(Format::Q4_0, size, size, 1);
  const auto x = support::random_floats(size, 2);
  std::vector<float> y(size);
  for ([[maybe_unused]] auto round : state) {
    for (int i = 0; i < 1000; ++i) {
      const Status status = matmul(*context, {x.data(), 1, size}, {Format::Q4_0, bytes, size, size},
                                   {y.data(), 1, size});
      if (!status.ok()) return state.SkipWithError(status.message().c_str());
    }
  }
}

BENCHMARK(small_products)
    ->ArgNames({"N=K", "threads"})
    ->ArgsProduct({{256, 512, 1024}, {1, 2, 8}})
    ->UseRealTime()
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace bitmill::bench

BENCHMARK_MAIN();
