// Attention over 4096 keys, against ggml's flash attention and the machine's limits.

#include <benchmark/benchmark.h>

#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "bitmill/attention.hpp"
#include "bitmill/formats/quantize.hpp"
#include "limits.hpp"
#include "peers.hpp"
#include "support/random_data.hpp"
#include "timing.hpp"

namespace bitmill::bench {
namespace {

constexpr std::size_t keys = 4096;

struct Shape {
  const char* model;
  std::size_t heads;
  std::size_t cache_heads;
  std::size_t width;
};

/// With few tokens, so many layers take turns that their caches come from memory.
struct Layers {
  Layers(Format format, Shape shape, std::size_t tokens)
      : bytes(keys * shape.cache_heads * *row_bytes(format, shape.width)),
        count(tokens <= 8 ? streamed_bytes / (2 * bytes) : 1) {
    const std::size_t cols = shape.cache_heads * shape.width;
    const auto floats = support::random_floats(2 * keys * cols, 1);
    memory.reserve(2 * bytes * count).require();
    quantize<Format::F16, Format::Q8_0, Format::Q4_0>({floats.data(), 2 * keys, cols}, format,
                                                      {memory.data(), 2 * bytes})
        .require();
    for (std::size_t layer = 1; layer < count; ++layer)
      std::memcpy(memory.data() + 2 * bytes * layer, memory.data(), 2 * bytes);
  }

  std::size_t bytes;  ///< Of one K or V.
  std::size_t count;
  detail::Buffer memory;
};

void measure(benchmark::State& state, Format format, Shape shape, std::size_t tokens,
             const std::vector<Peer>& peers) {
  Context context = Context::create({.threads = threads}).value();
  const Layers layers(format, shape, tokens);
  const std::size_t cols = shape.heads * shape.width;
  const auto q = support::random_floats(tokens * cols, 2);
  std::vector<float> y(q.size()), theirs(q.size());

  Contender ours{[&] {
    const auto cache = [&](std::size_t index) {
      return CacheView{format,
                       {layers.memory.data() + index * layers.bytes, layers.bytes},
                       keys,
                       shape.cache_heads,
                       shape.width};
    };
    bool ok = true;
    for (std::size_t layer = 0; layer < layers.count; ++layer) {
      ok = ok && attend(context, {MatrixView{q.data(), tokens, cols}, cache(2 * layer),
                                  cache(2 * layer + 1), MatrixView{y.data(), tokens, cols}})
                     .ok();
    }
    return ok;
  }};

  std::vector<std::uint16_t> mask(tokens * keys);
  for (std::size_t i = 0; i < mask.size(); ++i) {
    if (i % keys > keys - tokens + i / keys)
      mask[i] = detail::float_to_half(-std::numeric_limits<float>::infinity());
  }
  const PeerAttention call{static_cast<std::uint32_t>(format),
                           tokens,
                           keys,
                           shape.heads,
                           shape.cache_heads,
                           shape.width,
                           layers.count,
                           layers.memory.data(),
                           q.data(),
                           mask.data(),
                           theirs.data(),
                           threads};
  std::vector<std::pair<std::string, Contender>> rivals;
  for (const Peer& peer : peers) {
    if (peer.api->attend != nullptr)
      rivals.push_back({peer.name, {[&] { return peer.api->attend(&call); }}});
  }

  const Limit limit = tokens == 1 ? memory_limit() : float_limit(context.isa());
  Contender machine{limit.pass};
  for ([[maybe_unused]] auto round : state) {
    bool right = ours.take_turn() && machine.take_turn();
    for (auto& [title, rival] : rivals) {
      // A pass that takes seconds is long enough to stand alone.
      if (!rival.retired) right = right && rival.take_turn() && relative_error(theirs, y) < 0.02;
      rival.retired = rival.best_seconds > 1;
    }
    if (!right) return state.SkipWithError("attention failed or was wrong");
    state.SetIterationTime(ours.best_seconds / static_cast<double>(layers.count));
  }

  const std::size_t pairs = tokens * keys - tokens * (tokens - 1) / 2;
  const auto operations = static_cast<double>(4 * pairs * cols * layers.count);
  const auto amount =
      tokens == 1 ? static_cast<double>(2 * layers.bytes * layers.count) : operations;
  state.counters["GFLOP/s"] = 1e-9 * operations / ours.best_seconds;
  state.counters[tokens == 1 ? "of memory" : "of peak"] =
      amount / ours.best_seconds / (limit.amount / machine.best_seconds);
  for (const auto& [title, rival] : rivals)
    state.counters["against " + title] = rival.best_seconds / ours.best_seconds;
}

}  // namespace
}  // namespace bitmill::bench

int main(int argc, char** argv) {
  using namespace bitmill;
  using namespace bitmill::bench;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  const auto peers = load_peers();
  if (!peers) return 1;
  for (const Shape shape : {Shape{"1B", 32, 8, 64}, Shape{"8B", 32, 8, 128}}) {
    for (const Format format : {Format::F16, Format::Q8_0, Format::Q4_0}) {
      for (const std::size_t tokens : {1U, 8U, 512U}) {
        add_rounds(std::string(shape.model) + "/" + std::string(name(format)) +
                       "/M=" + std::to_string(tokens),
                   [=, &peers](benchmark::State& state) {
                     measure(state, format, shape, tokens, *peers);
                   });
      }
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
