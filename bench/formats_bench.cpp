// Every GGUF format at several batch sizes, in place and packed, in turn with every peer and with
// the host's limits. docs/benchmarks.md gives the method.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "block_workload.hpp"
#include "limits.hpp"
#include "peers.hpp"
#include "timing.hpp"

namespace bitmill::bench {
namespace {

/// A format's weights, in every layout that anyone has.
struct Field {
  BlockWorkload ours;
  std::map<std::string, LoadedWeights> theirs;

  Field(const FormatInfo& info, const std::vector<Peer>& peers) : ours(info.format, n, k) {
    std::vector<const void*> matrices;
    for (const WeightsView& w : ours.in_place) matrices.push_back(w.bytes.data());
    const std::string format(info.name);
    for (const Peer& peer : peers) {
      for (const bool repack : {false, true}) {
        const LoadedWeights loaded(peer, {format.c_str(), static_cast<std::uint32_t>(info.format),
                                          n, k, matrices.data(), matrices.size(), repack, threads});
        if (loaded.ok()) theirs.emplace(peer.name + (repack ? "+repack" : ""), loaded);
      }
    }
  }
};

/// Making the weights takes as long as timing them, so the last ones are kept.
const Field& field_for(const FormatInfo& info, const std::vector<Peer>& peers) {
  static std::optional<Field> field;
  if (!field || field->ours.in_place[0].format != info.format) field.emplace(info, peers);
  return *field;
}

/// A peer that is far behind a rival cannot set a bar, and gets no more turns. In place, only the
/// others in place are its rivals. Early rounds say less, so they allow a wider gap.
void retire_the_slow(std::map<std::string, Contender>& peers, int rounds_done) {
  const double gap = rounds_done < 3 ? 1.8 : 1.4;
  for (auto& entry : peers) {
    entry.second.retired = std::any_of(peers.begin(), peers.end(), [&](const auto& rival) {
      return (entry.first.ends_with("+repack") || !rival.first.ends_with("+repack")) &&
             entry.second.best_seconds > gap * rival.second.best_seconds;
    });
  }
}

bool multiplies_bfloats() {
  const auto context = Context::create({.threads = 1});
  return context.ok() && detail::has_bfloat_dots(context->isa());
}

void measure(benchmark::State& state, const Field& field, std::size_t m, MatmulOptions options) {
  auto context = Context::create({.threads = threads});
  if (!context.ok()) return state.SkipWithError(context.status().message().c_str());
  const BlockWorkload& w = field.ours;
  const std::size_t count = w.count_for(m);
  const auto values = support::random_floats(m * k, 2);
  const MatrixView<const float> x{values.data(), m, k};
  std::vector<float> y(m * n);

  std::vector<float> exact(n);
  const Status unrounded =
      matmul(*context, {x.data, 1, k}, w.in_place[0], {exact.data(), 1, n}, {Activations::f32});
  if (!unrounded.ok()) return state.SkipWithError(unrounded.message().c_str());

  const auto contender = [&](const auto& matrices, MatrixView<const float> tokens) {
    return Contender{pass_over(matrices, count, *context, tokens, y.data(), n, options)};
  };
  std::map<std::string, Contender> ours{{"in_place", contender(w.in_place, x)},
                                        {"packed", contender(w.packed, x)}};
  if (!w.expanded.empty()) ours["expanded"] = contender(w.expanded, x);

  // Where floats can be multiplied as bfloat16, only a peer that rounds as we do is a rival.
  const bool has_two_ways = !format_info(w.in_place[0].format)->rounds_x && multiplies_bfloats();
  std::map<std::string, Contender> peers, unlike;
  for (const auto& [title, loaded] : field.theirs) {
    const Pass pass = loaded.pass(count, x, y.data());
    const bool differs =
        has_two_ways && pass() &&
        (relative_error(y, exact) > 1e-3) != (options.activations == Activations::bf16);
    (differs ? unlike["unlike:" + title] : peers[title]) = {pass};
  }
  static const Limit memory = memory_limit();
  const Limit limit = m == 1 ? memory : integer_limit(context->isa());
  Contender host{limit.pass};
  // A model's own activations have outliers, which cost time. The peers' times depend on no value.
  const auto recorded = support::recorded_states(BITMILL_TEST_DATA, "smollm2", m * k);
  Contender real = contender(w.packed, {recorded.data(), m, k});

  std::string failed = "the product of real states, or the host's limit,";
  const auto take_turns = [&](std::map<std::string, Contender>& contenders) {
    return std::all_of(contenders.begin(), contenders.end(), [&](auto& entry) {
      auto& [title, own] = entry;
      if (own.retired) return true;
      std::fill(y.begin(), y.end(), 0.0F);
      const bool ran = own.take_turn();
      const double error = relative_error(y, exact);
      state.counters[title] = 2e-9 * static_cast<double>(m * n * k * count) / own.best_seconds;
      state.counters["error:" + title] = error;
      const bool right = ran && error < 0.05;
      if (!right) failed = title;
      return right;
    });
  };
  int rounds_done = 0;
  for ([[maybe_unused]] auto round : state) {
    if (!take_turns(ours) || !take_turns(peers) || !take_turns(unlike) || !real.take_turn() ||
        !host.take_turn())
      return state.SkipWithError((failed + " failed or was wrong").c_str());
    retire_the_slow(peers, ++rounds_done);
    state.SetIterationTime(ours["packed"].best_seconds / static_cast<double>(count));
  }
  state.counters[m == 1 ? "limit:GB/s" : "limit:GOP/s"] = 1e-9 * limit.amount / host.best_seconds;
  state.counters["states"] = 2e-9 * static_cast<double>(m * n * k * count) / real.best_seconds;
  state.counters["size:bits"] = 8.0 * static_cast<double>(w.in_place[0].bytes.size()) / (n * k);
  state.SetLabel(which_kernel(*context, m, w.in_place[0], options)->name());
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const auto peers = load_peers();
  if (!peers) return 1;

  const auto add = [&](const std::string& title, const bitmill::FormatInfo& info,
                       bitmill::MatmulOptions options) {
    for (const std::size_t m : {1U, 8U, 512U}) {
      add_rounds(title + "/M=" + std::to_string(m),
                 [&peers, info, m, options](benchmark::State& state) {
                   measure(state, field_for(info, *peers), m, options);
                 });
    }
  };
  for (const bitmill::FormatInfo& info : bitmill::formats()) {
    if (!is_gguf_type(info.format)) continue;  // checkpoints_bench.cpp has those
    add(std::string(info.name), info, {});
    if (info.format == bitmill::Format::BF16 && multiplies_bfloats())
      add("BF16 rounded", info, {bitmill::Activations::bf16});
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
