// Timing on a shared machine: contenders take turns, and each keeps its best.
#pragma once

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <limits>
#include <string>
#include <thread>

#include "workload.hpp"

namespace bitmill::bench {

/// Waits until the last contender's threads have stopped spinning and left the CPUs free.
inline void wait_for_quiet() {
  for (int tries = 0; tries < 100; ++tries) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (std::clock() - before < CLOCKS_PER_SEC / 1000) return;
  }
}

struct Contender {
  Pass pass;
  double best_seconds = std::numeric_limits<double>::infinity();
  bool retired = false;

  /// Runs for at least `least_seconds`, and at least twice unless a pass is long.
  bool take_turn(double least_seconds = 0.04) {
    using Clock = std::chrono::steady_clock;
    wait_for_quiet();
    double spent = 0;
    for (int passes = 0; (passes < 2 && spent < 0.1) || spent < least_seconds; ++passes) {
      const auto start = Clock::now();
      if (!pass()) return false;
      const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
      best_seconds = std::min(best_seconds, seconds);
      spent += seconds;
    }
    return true;
  }
};

/// Registers a benchmark whose iterations are rounds of turns.
template <class Measure>
void add_rounds(const std::string& title, Measure measure) {
  benchmark::RegisterBenchmark(title.c_str(), measure)
      ->Iterations(rounds)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace bitmill::bench
