// The formats that checkpoints are moved into, which no peer has. Each takes turns with a GGUF
// format of about as many bits, or with F16 if it leaves X unrounded.

#include <benchmark/benchmark.h>

#include <string>
#include <utility>
#include <vector>

#include "block_workload.hpp"
#include "timing.hpp"

namespace bitmill::bench {
namespace {

using enum Format;
constexpr std::pair<Format, Format> rivals[] = {
    {A2_32, Q2_K},  {A2_64, Q2_K}, {A2_128, Q2_0}, {A3_32, MXFP4},  {A3_64, Q3_K},
    {A3_128, Q3_K}, {A4_32, Q4_1}, {A4_64, Q4_0},  {A4_128, MXFP4}, {A5_32, Q5_1},
    {A5_64, Q5_0},  {A6_32, Q6_K}, {A6_64, Q6_K},  {A8_32, Q8_1},   {A8_64, Q8_0},
    {A8_F32, Q8_K}, {F8_64, F16},  {F8_E4M3, F16}, {NF4, F16}};

void measure(benchmark::State& state, Format format, Format rival) {
  Context context = Context::create({.threads = threads}).value();
  const BlockWorkload ours(format, n, k), theirs(rival, n, k);
  constexpr std::size_t batches[] = {1, 8, 512};
  const auto x = support::random_floats(512 * k, 2);
  std::vector<float> y(512 * n);

  std::vector<Contender> turns;
  for (const std::size_t m : batches) {
    for (const BlockWorkload* w : {&ours, &theirs})
      turns.push_back({pass_over(w->packed, w->count_for(m), context, {x.data(), m, k}, y.data())});
  }
  for ([[maybe_unused]] auto round : state) {
    for (Contender& contender : turns) {
      if (!contender.take_turn()) return state.SkipWithError("a product failed");
    }
    state.SetIterationTime(turns[0].best_seconds / static_cast<double>(ours.count_for(1)));
  }

  const Contender* turn = turns.data();
  for (const std::size_t m : batches) {
    const auto speed_of = [&](const BlockWorkload& w) {
      return 2e-9 * static_cast<double>(m * n * k * w.count_for(m)) / turn++->best_seconds;
    };
    const double speed = speed_of(ours);
    state.counters["GOP/s:" + std::to_string(m)] = speed;
    state.counters["ratio:" + std::to_string(m)] = speed / speed_of(theirs);
  }
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  for (const auto& pair : rivals) {
    add_rounds(std::string(name(pair.first)).append("/").append(name(pair.second)),
               [pair](benchmark::State& state) { measure(state, pair.first, pair.second); });
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
