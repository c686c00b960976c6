// TernaryWeights in turn with whichever peers were found. docs/benchmarks.md gives the method.

#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <memory>
#include <string>

#include "ggml_peer.hpp"
#include "ternary_workload.hpp"
#include "timing.hpp"

#ifdef BITMILL_BENCH_OPENBLAS
#include <cblas.h>
#endif

namespace bitmill::bench {
namespace {

struct Cell {
  Activations activations;
  int zeros;        ///< In percent, of the weights in tiles that are not empty.
  int empty_tiles;  ///< In percent.
  std::size_t m;
};

constexpr auto cells = std::to_array<Cell>({
    {Activations::int8, 40, 0, 1},
    {Activations::int8, 40, 0, 8},
    {Activations::int8, 40, 0, 512},
    {Activations::ternary, 40, 0, 512},
    {Activations::f32, 40, 0, 1},
    {Activations::f32, 40, 0, 512},
    {Activations::f32, 90, 0, 512},
    {Activations::f32, 95, 0, 512},
    {Activations::f32, 99, 0, 512},
    {Activations::int8, 40, 75, 1},
    {Activations::int8, 40, 75, 512},
});

/// The ternary peers by name.
std::map<std::string, decltype(&bitmill_ternary_peer)> ternary_peers;

struct Peer {
  Contender contender;
  std::size_t products;
};

std::size_t copies_for(std::size_t m, std::size_t bytes) {
  return m <= 64 ? streamed_bytes / bytes : 1;
}

std::map<std::string, Peer> peers_for(const Cell& cell, Context& context, TernaryWorkload& load) {
  std::map<std::string, Peer> peers;
  const std::size_t copies = load.copies.size();
  const std::vector<float> floats = load.trits.floats();
  if (cell.empty_tiles != 0) {
    peers["dense"] = {
        {load.pass(context, cell.m, copies, {cell.activations, 0, TernaryKernel::dense})}, copies};
  } else if (cell.activations != Activations::f32) {
    for (const auto& [title, make] : ternary_peers) {
      peers[title].products = copies;
      make({floats.data(), n, k}, copies,
           {{}, {load.x.data(), cell.m, k}, {load.y.data(), cell.m, n}},
           &peers[title].contender.pass);
    }
  } else {
#ifdef BITMILL_BENCH_OPENBLAS
    const std::size_t count = copies_for(cell.m, n * k * sizeof(float));
    const auto pass = [&load, m = static_cast<int>(cell.m), matrices = std::vector(count, floats)] {
      for (const auto& w : matrices) {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, n, k, 1, load.x.data(), k, w.data(),
                    k, 0, load.y.data(), n);
      }
      return true;
    };
    peers["sgemm"] = {{pass}, count};
#endif
  }
  return peers;
}

void measure(benchmark::State& state, const Cell& cell) {
  auto context = Context::create({.threads = threads});
  if (!context.ok()) return state.SkipWithError(context.status().message().c_str());
  // Where tiles are skipped, it is the bytes that are read which must defeat the caches.
  const std::size_t copies =
      copies_for(cell.m, n * k / 4 * static_cast<std::size_t>(100 - cell.empty_tiles) / 100);
  TernaryWorkload load(cell.zeros / 100.0, cell.empty_tiles / 100.0, copies, cell.m);
  if (!load.pass(*context, 1, 1, {Activations::f32})())
    return state.SkipWithError("the product failed");
  const std::vector<float> exact(load.y.begin(), load.y.begin() + n);

  const MatmulOptions options{cell.activations, activation_threshold};
  Peer ours{{load.pass(*context, cell.m, copies, options)}, copies};
  auto peers = peers_for(cell, *context, load);

  const auto speed = [&](const Peer& peer) {
    return 2e-9 * static_cast<double>(cell.m * n * k * peer.products) / peer.contender.best_seconds;
  };
  const auto take_turn = [&](Peer& peer, double error_limit) {
    std::fill(load.y.begin(), load.y.end(), 0.0F);
    return peer.contender.take_turn() && relative_error(load.y, exact) < error_limit;
  };
  for ([[maybe_unused]] auto round : state) {
    bool right = take_turn(ours, cell.activations == Activations::ternary ? 0.5 : 0.05);
    for (auto& [title, peer] : peers) right = right && take_turn(peer, 0.05);
    if (!right) return state.SkipWithError("a product failed or was wrong");
    state.SetIterationTime(ours.contender.best_seconds / static_cast<double>(copies));
  }

  double fastest = 0;
  for (const auto& [title, peer] : peers) {
    state.counters[title + "_GOP/s"] = speed(peer);
    fastest = std::max(fastest, speed(peer));
  }
  state.counters["GOP/s"] = speed(ours);
  if (fastest != 0) state.counters["ratio"] = speed(ours) / fastest;
  state.SetLabel(which_kernel(*context, cell.m, load.copies[0], options)->name());
}

bool find_peers() {
#ifdef BITMILL_BENCH_GGML
  if (describe_ggml().empty()) {
    std::fputs("this ggml was built without vector code\n", stderr);
    return false;
  }
  ternary_peers["ggml"] = bitmill_ternary_peer;
#endif
#ifdef IK_MODULE
  // Lazily: without its flash-attention kernels, the library has symbols that nothing defines.
  void* module = dlopen(IK_MODULE, RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND);
  if (module == nullptr) {
    std::fputs(dlerror(), stderr);
    return false;
  }
  ternary_peers["ik"] =
      reinterpret_cast<decltype(&bitmill_ternary_peer)>(dlsym(module, "bitmill_ternary_peer"));
#endif
#ifdef BITMILL_BENCH_OPENBLAS
  openblas_set_num_threads(threads);
  benchmark::AddCustomContext("OpenBLAS", openblas_get_config());
#endif
  return true;
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv) || !find_peers()) return 1;
  for (const Cell& cell : cells) {
    add_rounds(std::string(name(cell.activations)) + "/zeros=" + std::to_string(cell.zeros) +
                   "/empty=" + std::to_string(cell.empty_tiles) + "/M=" + std::to_string(cell.m),
               [&cell](benchmark::State& state) { measure(state, cell); });
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
