// How speed holds up across batch sizes, shapes, thread counts and kinds of call, and how fast
// weights are packed. What is to be compared takes turns within one benchmark.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "block_workload.hpp"
#include "timing.hpp"

namespace bitmill::bench {
namespace {

struct Entry {
  Contender contender;
  double amount;  ///< Of operations or bytes in a pass.
};

/// Each entry's counter is in billions a second.
void compare(benchmark::State& state, std::map<std::string, Entry>& entries) {
  for ([[maybe_unused]] auto round : state) {
    for (auto& [title, entry] : entries) {
      if (!entry.contender.take_turn()) return state.SkipWithError("a call failed");
      state.counters[title] = 1e-9 * entry.amount / entry.contender.best_seconds;
    }
    state.SetIterationTime(entries.begin()->second.contender.best_seconds);
  }
}

Entry products(const BlockWorkload& w, std::size_t count, Context& context, std::size_t m) {
  static const auto x = support::random_floats(std::size_t{512} * 14336, 2);
  static std::vector<float> y(std::size_t{512} * 151936);
  const std::size_t rows = w.packed[0].rows(), cols = w.packed[0].cols();
  return {{pass_over(w.packed, count, context, {x.data(), m, cols}, y.data(), rows)},
          2.0 * static_cast<double>(m * rows * cols * count)};
}

void batch_sizes(benchmark::State& state, Format format) {
  auto context = Context::create({.threads = threads});
  const BlockWorkload w(format, n, k);
  std::map<std::string, Entry> entries;
  for (const std::size_t m :
       {1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U, 9U, 12U, 13U, 16U, 17U, 24U, 25U, 32U, 33U, 64U})
    entries[(m < 10 ? "M=0" : "M=") + std::to_string(m)] = products(w, w.count_for(m), *context, m);
  compare(state, entries);
}

void shapes(benchmark::State& state, Format format) {
  auto context = Context::create({.threads = threads});
  std::deque<BlockWorkload> workloads;
  std::map<std::string, Entry> entries;
  for (const auto& [rows, cols] : {std::pair{n, k}, {14336, 4096}, {4096, 14336}, {151936, 2048}}) {
    const BlockWorkload& w = workloads.emplace_back(format, rows, cols);
    for (const std::size_t m : {1U, 8U, 512U}) {
      entries["M=" + std::to_string(m) + ":" + std::to_string(rows) + "x" + std::to_string(cols)] =
          products(w, w.count_for(m), *context, m);
    }
  }
  compare(state, entries);
}

/// Two matrices over one X: by two plain calls, and in each way that an engine may ask for.
void projections(benchmark::State& state, std::size_t m) {
  constexpr std::size_t size = 2048, experts = 4;
  auto context = Context::create({.threads = threads});
  const BlockWorkload w(Format::Q4_K, size, size);
  const std::size_t count = std::max<std::size_t>(w.count_for(m) / 2 * 2, 2);
  const auto floats = support::random_floats(m * size, 2);
  std::vector<Half> halves(3 * m * size);
  for (std::size_t i = 0; i < floats.size(); ++i) halves[i] = {detail::float_to_half(floats[i])};
  std::vector<std::int32_t> ids(m * experts);  // all for every token, so the work is the same
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<std::int32_t>(i % experts);
  std::vector<float> out(2 * m * size);

  const MatrixView<const float> x{floats.data(), m, size};
  const auto y = [&](std::size_t i) { return MatrixView<float>{&out[i * m * size], m, size}; };
  const auto half = [&](std::size_t i) { return MatrixView<Half>{&halves[i * m * size], m, size}; };
  const auto routed = [&](std::size_t i) {
    return BatchView<float>{y(i).data, m, experts, size / experts};
  };
  std::map<std::string, Entry> entries;
  const auto add = [&](const char* title, auto multiply) {
    const auto pass = [&w, count, multiply] {
      bool right = true;
      for (std::size_t i = 0; i < count; i += 2)
        right = multiply(w.packed[i], w.packed[i + 1]).ok() && right;
      return right;
    };
    entries[title] = {{pass}, 2.0 * static_cast<double>(m * size * size * count)};
  };
  using W = const PackedWeights&;
  add("apart", [&](W a, W b) {
    const Status first = matmul(*context, x, a, y(0));
    return first.ok() ? matmul(*context, x, b, y(1)) : first;
  });
  add("together", [&](W a, W b) { return matmul(*context, x, {{a, y(0)}, {b, y(1)}}); });
  add("gated", [&](W a, W b) { return matmul(*context, x, {{.w = a, .y = y(0), .gate = b}}); });
  add("halves", [&](W a, W b) { return matmul(*context, half(0), {{a, half(1)}, {b, half(2)}}); });
  add("experts", [&](W a, W b) {
    return matmul_experts(*context, x, {{ids.data(), m, experts}, experts},
                          {{a, routed(0)}, {b, routed(1)}});
  });
  compare(state, entries);
}

/// Confine it to two CPUs (taskset -c 0,1) to see whether surplus threads get in the way.
void thread_counts(benchmark::State& state, std::size_t size, std::size_t m) {
  const BlockWorkload w(Format::Q4_0, size, size);
  std::deque<Context> contexts;
  std::map<std::string, Entry> entries;
  for (const unsigned count : {1U, 2U, 8U}) {
    Entry entry = products(w, 1, contexts.emplace_back(*Context::create({count})), m);
    const std::size_t repeats =
        std::clamp<std::size_t>(static_cast<std::size_t>(4e9 / entry.amount), 1, 1000);
    entries["threads=" + std::to_string(count)] = {{[repeats, once = entry.contender.pass] {
                                                     bool right = true;
                                                     for (std::size_t i = 0; i < repeats; ++i)
                                                       right = once() && right;
                                                     return right;
                                                   }},
                                                   entry.amount * static_cast<double>(repeats)};
  }
  compare(state, entries);
}

/// On one thread, in bytes of the file, into fresh memory.
void packing(benchmark::State& state, Format format) {
  const BlockWorkload w(format, n, k);
  std::map<std::string, Entry> entries;
  for (const bool expand : {false, true}) {
    if (expand && w.expanded.empty()) continue;
    const auto pass = [&w, expand] {
      std::vector<Result<PackedWeights>> kept;
      for (const WeightsView& view : w.in_place) kept.push_back(pack(view, {expand}));
      return std::all_of(kept.begin(), kept.end(), [](const auto& packed) { return packed.ok(); });
    };
    entries[expand ? "expanded_GB/s" : "GB/s"] = {{pass}, static_cast<double>(w.file.size())};
  }
  compare(state, entries);
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill;
  using namespace bitmill::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const auto add = [](const char* title, auto measure, std::initializer_list<Format> list) {
    for (const Format format : list)
      add_rounds(std::string(title).append(name(format)),
                 [=](benchmark::State& state) { measure(state, format); });
  };
  using enum Format;
  add("batch/", batch_sizes, {Q4_0, Q4_K, IQ2_XS, F16});
  add("shape/", shapes, {Q4_K});
  add("pack/", packing, {Q4_0, Q4_K, MXFP4, IQ2_XS});
  for (const auto& cell : {std::pair{256U, 1U}, {256, 8}, {256, 512}, {1024, 1}, {4096, 512}}) {
    add_rounds("threads/N=K=" + std::to_string(cell.first) + "/M=" + std::to_string(cell.second),
               [cell](benchmark::State& state) { thread_counts(state, cell.first, cell.second); });
  }
  for (const std::size_t m : {1U, 8U, 512U}) {
    add_rounds("projections/M=" + std::to_string(m),
               [m](benchmark::State& state) { projections(state, m); });
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
