// Built against ggml, and with BITMILL_BENCH_IK against ik_llama.cpp's fork of it.

#include "ggml_peer.hpp"

#include <ggml.h>
#ifndef BITMILL_BENCH_IK
#include <ggml-cpu.h>
#endif

#include <cstdint>
#include <memory>
#include <vector>

namespace bitmill::bench {
namespace {

/// All of a pass is one graph, as a model's layers are, so ggml starts its threads only once.
class Graph {
 public:
  explicit Graph(const Workload& workload) {
    const std::size_t nodes = 2 * workload.weights.size() + 1;
    const std::size_t bytes =
        nodes * ggml_tensor_overhead() + ggml_graph_overhead_custom(nodes, false);
    context_.reset(ggml_init({bytes, nullptr, true}));
    graph_ = ggml_new_graph_custom(context_.get(), nodes, false);

    ggml_tensor* x = borrow(GGML_TYPE_F32, workload.x.rows, workload.x.cols, workload.x.data);
    for (const WeightsView& w : workload.weights) {
      ggml_tensor* weights =
          borrow(static_cast<ggml_type>(w.format), w.rows, w.cols, w.bytes.data());
      ggml_tensor* y = ggml_mul_mat(context_.get(), weights, x);
      y->data = workload.y.data;
      ggml_build_forward_expand(graph_, y);
    }

#ifdef BITMILL_BENCH_IK
    plan_ = ggml_graph_plan(graph_, threads);
#else
    ggml_threadpool_params params = ggml_threadpool_params_default(threads);
    pool_.reset(ggml_threadpool_new(&params));
    plan_ = ggml_graph_plan(graph_, threads, pool_.get());
#endif
    scratch_.resize(plan_.work_size);
    plan_.work_data = scratch_.data();
  }

  bool compute() { return ggml_graph_compute(graph_, &plan_) == GGML_STATUS_SUCCESS; }

 private:
  ggml_tensor* borrow(ggml_type type, std::size_t rows, std::size_t cols, const void* data) {
    ggml_tensor* tensor = ggml_new_tensor_2d(context_.get(), type, static_cast<std::int64_t>(cols),
                                             static_cast<std::int64_t>(rows));
    tensor->data = const_cast<void*>(data);
    return tensor;
  }

  std::unique_ptr<ggml_context, decltype(&ggml_free)> context_{nullptr, ggml_free};
#ifndef BITMILL_BENCH_IK
  std::unique_ptr<ggml_threadpool, decltype(&ggml_threadpool_free)> pool_{nullptr,
                                                                          ggml_threadpool_free};
#endif
  ggml_cgraph* graph_ = nullptr;
  ggml_cplan plan_{};
  std::vector<std::uint8_t> scratch_;
};

}  // namespace

void bitmill_ternary_peer(MatrixView<const float> weights, std::size_t copies, Workload workload,
                          Pass* pass) {
#ifdef BITMILL_BENCH_IK
  constexpr ggml_type type = GGML_TYPE_IQ2_BN;
#else
  constexpr ggml_type type = GGML_TYPE_TQ2_0;
#endif
  const auto cols = static_cast<std::int64_t>(weights.cols);
  std::vector<std::byte> bytes(weights.rows * ggml_row_size(type, cols));
  ggml_free(ggml_init({0, nullptr, true}));  // fills the tables that quantizing reads
#ifdef BITMILL_BENCH_IK
  ggml_quantize_chunk(type, weights.data, bytes.data(), 0, static_cast<std::int64_t>(weights.rows),
                      cols, nullptr, nullptr);
#else
  ggml_quantize_chunk(type, weights.data, bytes.data(), 0, static_cast<std::int64_t>(weights.rows),
                      cols, nullptr);
#endif
  const auto matrices = std::make_shared<std::vector<std::vector<std::byte>>>(copies, bytes);
  for (const auto& matrix : *matrices)
    workload.weights.push_back({static_cast<Format>(type), matrix, weights.rows, weights.cols});
  *pass = [matrices, graph = std::make_shared<Graph>(workload)] { return graph->compute(); };
}

#ifndef BITMILL_BENCH_IK
std::string describe_ggml() {
  ggml_cpu_init();
  const char* isa = ggml_cpu_has_avx512() ? "AVX-512"
                    : ggml_cpu_has_avx2() ? "AVX2"
                    : ggml_cpu_has_neon() ? "NEON"
                                          : nullptr;
  if (isa == nullptr) return {};
  return std::string(ggml_version()) + ", " + isa + (ggml_cpu_has_llamafile() ? ", llamafile" : "");
}

Pass ggml_pass(const Workload& workload) {
  const Format format = workload.weights.front().format;
  if (static_cast<std::uint32_t>(format) >= GGML_TYPE_COUNT) return {};
  const auto type = static_cast<ggml_type>(format);
  if (ggml_get_type_traits_cpu(type)->vec_dot == nullptr) return {};
  return [graph = std::make_shared<Graph>(workload)] { return graph->compute(); };
}

#endif

}  // namespace bitmill::bench
