// Every format at several batch sizes, in turn with ggml if it was found. docs/benchmarks.md gives
// the method.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

#include "support/library.hpp"
#include "support/random_data.hpp"
#include "timing.hpp"
#include "workload.hpp"

#ifdef BITMILL_BENCH_GGML
#include "ggml_peer.hpp"
#endif

namespace bitmill::bench {
namespace {

struct Ratio {
  std::string_view format;
  double value;
};

/// Speed against ggml, by M.
std::map<std::size_t, std::vector<Ratio>> ratios;

void measure(benchmark::State& state, const FormatInfo& info, std::size_t m) {
  auto context = Context::create({.threads = threads});
  if (!context.ok()) return state.SkipWithError(context.status().message().c_str());

  const auto matrix = support::random_weights(info.format, n, k, 1);
  const std::vector copies(m <= 64 ? streamed_bytes / matrix.size() + 1 : 1, matrix);
  const auto x = support::random_floats(m * k, 2);
  std::vector<float> y(m * n);
  Workload workload{{}, {x.data(), m, k}, {y.data(), m, n}};
  for (const auto& copy : copies) workload.weights.push_back({info.format, copy, n, k});

  std::vector<float> exact(n);
  const Status unrounded = matmul(*context, {x.data(), 1, k}, workload.weights[0],
                                  {exact.data(), 1, n}, {Activations::f32});
  if (!unrounded.ok()) return state.SkipWithError(unrounded.message().c_str());

  Contender ours{[&] {
    return std::all_of(workload.weights.begin(), workload.weights.end(), [&](const WeightsView& w) {
      return matmul(*context, workload.x, w, workload.y).ok();
    });
  }};
  Contender peer;
#ifdef BITMILL_BENCH_GGML
  peer.pass = ggml_pass(workload);
#endif

  const auto products = static_cast<double>(copies.size());
  const auto take_turn = [&](Contender& contender, const std::string& prefix) {
    std::fill(y.begin(), y.end(), 0.0F);
    const bool ran = contender.take_turn();
    const double error = relative_error(y, exact);
    state.counters[prefix + "GOP/s"] =
        2e-9 * static_cast<double>(m * n * k) * products / contender.best_seconds;
    state.counters[prefix + "error_%"] = 100 * error;
    return ran && error < 0.05;
  };
  for ([[maybe_unused]] auto round : state) {
    if (!take_turn(ours, "") || (peer.pass && !take_turn(peer, "ggml_"))) {
      return state.SkipWithError("a product failed or was wrong");
    }
    state.SetIterationTime(ours.best_seconds / products);
  }

  state.counters["GB/s"] = 1e-9 * static_cast<double>(matrix.size()) * products / ours.best_seconds;
  state.SetLabel(which_kernel(*context, m, workload.weights[0])->name());
  if (peer.pass) {
    state.counters["ratio"] = peer.best_seconds / ours.best_seconds;
    ratios[m].push_back({info.name, state.counters["ratio"]});
  }
}

void print_summary() {
  for (const auto& [m, cells] : ratios) {
    double logs = 0;
    for (const Ratio& cell : cells) logs += std::log(cell.value);
    const Ratio& worst = *std::min_element(cells.begin(), cells.end(),
                                           [](auto a, auto b) { return a.value < b.value; });
    std::fprintf(stderr, "M = %zu: %.2fx ggml, geometric mean of %zu formats; worst %.2fx (%s)\n",
                 m, std::exp(logs / static_cast<double>(cells.size())), cells.size(), worst.value,
                 std::string(worst.format).c_str());
  }
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;

#ifdef BITMILL_BENCH_GGML
  const std::string ggml = describe_ggml();
  if (ggml.empty()) {
    std::fputs("this ggml was built without vector code; use one compiled for the host\n", stderr);
    return 1;
  }
  benchmark::AddCustomContext("ggml", ggml);
#endif

  for (const std::size_t m : {1U, 8U, 512U}) {
    for (const bitmill::FormatInfo& info : bitmill::formats()) {
      const std::string title = std::string(info.name) + "/M=" + std::to_string(m);
      add_rounds(title, [&info, m](benchmark::State& state) { measure(state, info, m); });
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  print_summary();
}
