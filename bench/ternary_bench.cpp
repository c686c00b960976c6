// TernaryWeights in turn with whichever peers were found. docs/benchmarks.md gives the method.

#include <benchmark/benchmark.h>

#include <Eigen/SparseCore>
#include <algorithm>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "peers.hpp"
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
  std::size_t rows = n;
  std::size_t cols = k;

  std::string title() const {
    return std::string(name(activations)) + "/zeros=" + std::to_string(zeros) +
           "/empty=" + std::to_string(empty_tiles) + "/M=" + std::to_string(m) + "/" +
           std::to_string(rows) + "x" + std::to_string(cols);
  }
};

std::vector<Cell> all_cells() {
  using enum Activations;
  std::vector<Cell> cells{{int8, 40, 0, 1}, {int8, 40, 0, 8},  {ternary, 40, 0, 512},
                          {f32, 40, 0, 1},  {int8, 40, 75, 1}, {int8, 40, 75, 512}};
  for (const int zeros : {40, 70, 80, 90, 95, 99})
    cells.insert(cells.end(), {{int8, zeros, 0, 512}, {f32, zeros, 0, 512}});
  for (const std::size_t m : {1U, 512U})  // BitNet 2B4T
    cells.insert(
        cells.end(),
        {{int8, 40, 0, m, 2560, 2560}, {int8, 40, 0, m, 6912, 2560}, {int8, 40, 0, m, 2560, 6912}});
  return cells;
}

struct Rival {
  Contender contender;
  std::size_t products;
};

std::size_t copies_for(std::size_t m, std::size_t bytes) {
  return m <= 64 ? streamed_bytes / bytes : 1;
}

/// Each thread takes some rows of W. X and Y are transposed on the way, which is its faster form.
Pass eigen_sparse_pass(const Cell& cell, const std::vector<float>& floats, TernaryWorkload& load) {
  using Dense = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  const auto m = static_cast<Eigen::Index>(cell.m), rows = static_cast<Eigen::Index>(cell.rows),
             cols = static_cast<Eigen::Index>(cell.cols);
  const Eigen::SparseMatrix<float, Eigen::RowMajor> w =
      Eigen::Map<const Dense>(floats.data(), rows, cols).sparseView();
  return [&load, w, m, rows, cols] {
    const Dense x = Eigen::Map<const Dense>(load.x.data(), m, cols).transpose();
    std::vector<std::jthread> workers;
    for (Eigen::Index part = rows / threads, first = 0; first < rows; first += part) {
      workers.emplace_back([&, first, part] {
        const Dense y = w.middleRows(first, part) * x;
        Eigen::Map<Dense>(load.y.data(), m, rows).middleCols(first, part) = y.transpose();
      });
    }
    return true;
  };
}

std::map<std::string, Rival> rivals_for(const Cell& cell, const std::vector<Peer>& peers,
                                        Context& context, TernaryWorkload& load) {
  std::map<std::string, Rival> rivals;
  const std::size_t copies = load.copies.size();
  const std::vector<float> floats = load.trits.floats();
  if (cell.empty_tiles != 0) {
    rivals["dense"] = {
        {load.pass(context, cell.m, copies, {cell.activations, 0, TernaryKernel::dense})}, copies};
  } else if (cell.activations != Activations::f32) {
    const void* matrix = floats.data();
    for (const Peer& peer : peers) {
      const LoadedWeights loaded(
          peer, {nullptr, 0, cell.rows, cell.cols, &matrix, copies, false, threads});
      if (loaded.ok())
        rivals[peer.name] = {
            {loaded.pass(copies, {load.x.data(), cell.m, cell.cols}, load.y.data())}, copies};
    }
  } else {
    if (cell.zeros >= 70) rivals["eigen"] = {{eigen_sparse_pass(cell, floats, load)}, 1};
#ifdef BITMILL_BENCH_OPENBLAS
    const std::size_t count = copies_for(cell.m, n * k * sizeof(float));
    const auto pass = [&load, m = static_cast<int>(cell.m), matrices = std::vector(count, floats)] {
      for (const auto& w : matrices) {
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, m, n, k, 1, load.x.data(), k, w.data(),
                    k, 0, load.y.data(), n);
      }
      return true;
    };
    rivals["sgemm"] = {{pass}, count};
#endif
  }
  return rivals;
}

void measure(benchmark::State& state, const Cell& cell, const std::vector<Peer>& peers) {
  auto context = Context::create({.threads = threads});
  if (!context.ok()) return state.SkipWithError(context.status().message().c_str());
  // Where tiles are skipped, it is the bytes that are read which must defeat the caches.
  const std::size_t weights = cell.rows * cell.cols;
  const std::size_t copies =
      copies_for(cell.m, weights / 4 * static_cast<std::size_t>(100 - cell.empty_tiles) / 100);
  TernaryWorkload load(cell.zeros / 100.0, cell.empty_tiles / 100.0, copies, cell.m, cell.rows,
                       cell.cols);
  if (!load.pass(*context, 1, 1, {Activations::f32})())
    return state.SkipWithError("the product failed");
  const std::vector<float> exact(load.y.data(), load.y.data() + cell.rows);

  const MatmulOptions options{cell.activations, activation_threshold};
  Rival ours{{load.pass(*context, cell.m, copies, options)}, copies};
  auto rivals = rivals_for(cell, peers, *context, load);

  const auto take_turn = [&](const std::string& title, Rival& rival, double error_limit) {
    std::fill(load.y.begin(), load.y.end(), 0.0F);
    const bool ran = rival.contender.take_turn();
    state.counters[title] = 2e-9 * static_cast<double>(cell.m * weights * rival.products) /
                            rival.contender.best_seconds;
    return ran && relative_error(load.y, exact) < error_limit;
  };
  for ([[maybe_unused]] auto round : state) {
    bool right = take_turn("bitmill", ours, cell.activations == Activations::ternary ? 0.5 : 0.05);
    for (auto& [title, rival] : rivals) right = right && take_turn(title, rival, 0.05);
    if (!right) return state.SkipWithError("a product failed or was wrong");
    state.SetIterationTime(ours.contender.best_seconds / static_cast<double>(copies));
  }
  state.SetLabel(which_kernel(*context, cell.m, load.copies[0], options)->name());
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const auto peers = load_peers();
  if (!peers) return 1;
#ifdef BITMILL_BENCH_OPENBLAS
  openblas_set_num_threads(threads);
  benchmark::AddCustomContext("OpenBLAS", openblas_get_config());
#endif
  for (const Cell& cell : all_cells())
    add_rounds(cell.title(),
               [cell, &peers](benchmark::State& state) { measure(state, cell, *peers); });
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
