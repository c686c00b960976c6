// How much the automatic choice of a ternary kernel loses to the best one that could be forced.
// Each kernel's counter is in nanoseconds for 1000 weights, the unit of the cost model.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <string>

#include "ternary_workload.hpp"
#include "timing.hpp"

namespace bitmill::bench {
namespace {

struct Pattern {
  int zeros;
  int empty_tiles;

  friend bool operator==(const Pattern&, const Pattern&) = default;
};

constexpr auto patterns =
    std::to_array<Pattern>({{40, 0}, {40, 25}, {40, 75}, {85, 0}, {95, 0}, {99, 0}, {90, 75}});
constexpr std::size_t copies = 24;

/// Making the weights takes longer than timing them, so the last ones are kept.
TernaryWorkload& workload_for(Pattern pattern) {
  static std::optional<TernaryWorkload> load;
  static Pattern made{};
  if (!load || made != pattern)
    load.emplace(pattern.zeros / 100.0, pattern.empty_tiles / 100.0, copies, 256);
  made = pattern;
  return *load;
}

void measure(benchmark::State& state, Pattern pattern, Activations activations, std::size_t m) {
  auto context = Context::create({.threads = threads});
  if (!context.ok()) return state.SkipWithError(context.status().message().c_str());
  TernaryWorkload& load = workload_for(pattern);
  const std::size_t count = m <= 4 ? copies : m <= 16 ? copies / 2 : 1;

  std::map<std::string_view, Contender> kernels;
  for (const auto kernel :
       {TernaryKernel::dense, TernaryKernel::popcount, TernaryKernel::plane_skipping,
        TernaryKernel::index_lists, TernaryKernel::tables}) {
    const MatmulOptions forced{activations, activation_threshold, kernel};
    if (which_kernel(*context, m, load.copies[0], forced).ok())
      kernels[name(kernel)] = {load.pass(*context, m, count, forced)};
  }
  const std::string_view chosen = which_kernel(*context, m, load.copies[0], {activations})->method;

  for ([[maybe_unused]] auto round : state) {
    for (auto& [title, kernel] : kernels) {
      if (!kernel.take_turn(0.0)) return state.SkipWithError("a product failed");
    }
    state.SetIterationTime(kernels[chosen].best_seconds / static_cast<double>(count));
  }

  double best = kernels[chosen].best_seconds;
  for (const auto& [title, kernel] : kernels) {
    state.counters[std::string(title)] =
        1e12 * kernel.best_seconds / static_cast<double>(count * n * k);
    best = std::min(best, kernel.best_seconds);
  }
  state.counters["loss_%"] = 100 * (kernels[chosen].best_seconds / best - 1);
  state.SetLabel(std::string(chosen));
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  for (const bench::Pattern pattern : bench::patterns) {
    for (const auto activations : {Activations::f32, Activations::int8, Activations::ternary}) {
      for (const std::size_t m : {1U, 4U, 16U, 64U, 256U}) {
        bench::add_rounds(
            std::string(name(activations)) + "/zeros=" + std::to_string(pattern.zeros) +
                "/empty=" + std::to_string(pattern.empty_tiles) + "/M=" + std::to_string(m),
            [=](benchmark::State& state) { bench::measure(state, pattern, activations, m); });
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
