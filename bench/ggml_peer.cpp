// Built against ggml, and with BITMILL_BENCH_IK against ik_llama.cpp's fork of it.

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>
#include <strings.h>

#include <cmath>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "peer_api.hpp"

#ifdef BITMILL_BENCH_IK
extern "C" void iqk_repack_tensor(ggml_tensor* tensor);
#else
#include <ggml-cpu.h>
#endif

namespace bitmill::bench {
namespace {

template <class T>
using Owner = std::unique_ptr<T, void (*)(T*)>;

Owner<ggml_context> context_for(std::size_t tensors) {
  const std::size_t bytes =
      tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false);
  return {ggml_init({bytes, nullptr, true}), ggml_free};
}

ggml_tensor* matrix(ggml_context* context, ggml_type type, std::size_t rows, std::size_t cols,
                    const void* data) {
  ggml_tensor* tensor = ggml_new_tensor_2d(context, type, static_cast<std::int64_t>(cols),
                                           static_cast<std::int64_t>(rows));
  tensor->data = const_cast<void*>(data);
  return tensor;
}

/// What the two libraries do differently.
#ifdef BITMILL_BENCH_IK
struct Dialect {
  static constexpr ggml_type ternary = GGML_TYPE_IQ2_BN;

  explicit Dialect(int /*threads*/) {}
  static std::string title() { return "ik_llama.cpp"; }
  static bool multiplies(ggml_type type) {
    return ggml_internal_get_type_traits(type).vec_dot != nullptr;
  }
  static ggml_cplan plan(ggml_cgraph* graph, int threads) {
    return ggml_graph_plan(graph, threads);
  }

  static void quantize(const float* from, ggml_tensor* to) {
    ggml_quantize_chunk(ternary, from, to->data, 0, to->ne[1], to->ne[0], nullptr, nullptr);
  }

  static ggml_backend_buffer_type_t repacking_memory() { return ggml_backend_cpu_buffer_type(); }
  static bool repack(const void* from, ggml_tensor* to) {
    const ggml_type plain = to->type;
    std::memcpy(to->data, from, ggml_nbytes(to));
    iqk_repack_tensor(to);
    return to->type != plain;
  }
};
#else
struct Dialect {
  static constexpr ggml_type ternary = GGML_TYPE_TQ2_0;
  Owner<ggml_threadpool> pool{nullptr, ggml_threadpool_free};

  explicit Dialect(int threads) {
    ggml_threadpool_params params = ggml_threadpool_params_default(threads);
    pool.reset(ggml_threadpool_new(&params));
  }
  static std::string title() {
    ggml_cpu_init();
    return std::string("ggml ") + ggml_version() +
           (ggml_cpu_has_llamafile() != 0 ? " with llamafile" : "");
  }
  static bool multiplies(ggml_type type) {
    return ggml_get_type_traits_cpu(type)->vec_dot != nullptr;
  }
  ggml_cplan plan(ggml_cgraph* graph, int threads) const {
    return ggml_graph_plan(graph, threads, pool.get());
  }

  static void quantize(const float* from, ggml_tensor* to) {
    ggml_quantize_chunk(ternary, from, to->data, 0, to->ne[1], to->ne[0], nullptr);
  }

  static ggml_backend_buffer_type_t repacking_memory() {
    ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
    const auto extras = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
        ggml_backend_reg_get_proc_address(cpu, "ggml_backend_dev_get_extra_bufts"));
    return *extras(ggml_backend_reg_dev_get(cpu, 0));
  }
  static bool repack(const void* from, ggml_tensor* to) {
    if (to->extra != nullptr) ggml_backend_tensor_set(to, from, 0, ggml_nbytes(to));
    return to->extra != nullptr;
  }
};
#endif

class Runner {
 public:
  explicit Runner(int threads) : threads_(threads), dialect_(threads) {}

  bool run(ggml_cgraph* graph) {
    ggml_cplan plan = dialect_.plan(graph, threads_);
    if (scratch_.size() < plan.work_size) scratch_.resize(plan.work_size);
    plan.work_data = scratch_.data();
    return ggml_graph_compute(graph, &plan) == GGML_STATUS_SUCCESS;
  }

 private:
  int threads_;
  Dialect dialect_;
  std::vector<std::uint8_t> scratch_;
};

class Weights {
 public:
  explicit Weights(const PeerWeights& w) : runner_(w.threads), context_(context_for(w.count)) {}

  bool load(const PeerWeights& w) {
    const bool ternary = w.format == nullptr;
    const auto type = ternary ? Dialect::ternary : static_cast<ggml_type>(w.id);
    if (!ternary && !knows(w)) return false;
    const bool borrows = !ternary && !w.repack;
    for (std::size_t i = 0; i < w.count; ++i)
      tensors_.push_back(
          matrix(context_.get(), type, w.rows, w.cols, borrows ? w.matrices[i] : nullptr));
    if (borrows) return true;

    const auto kind = w.repack ? Dialect::repacking_memory() : ggml_backend_cpu_buffer_type();
    if (kind != nullptr)
      memory_.reset(ggml_backend_alloc_ctx_tensors_from_buft(context_.get(), kind));
    if (!memory_) return false;
    ggml_tensor* const first = tensors_[0];
    if (ternary) Dialect::quantize(static_cast<const float*>(w.matrices[0]), first);
    if (w.repack && !Dialect::repack(w.matrices[0], first)) return false;
    for (std::size_t i = 1; i < w.count; ++i) {
      tensors_[i]->type = first->type;
      std::memcpy(tensors_[i]->data, first->data, ggml_nbytes(first));
    }
    return true;
  }

  /// All of a pass is one graph, as a model's layers are, so ggml starts its threads only once.
  bool multiply(std::size_t count, const float* x, std::size_t m, float* y) {
    const auto context = context_for(2 * count + 1);
    ggml_cgraph* graph = ggml_new_graph_custom(context.get(), 2 * count + 1, false);
    ggml_tensor* tokens =
        matrix(context.get(), GGML_TYPE_F32, m, static_cast<std::size_t>(tensors_[0]->ne[0]), x);
    for (std::size_t i = 0; i < count; ++i) {
      ggml_tensor* product = ggml_mul_mat(context.get(), tensors_[i], tokens);
      product->data = y;
      ggml_build_forward_expand(graph, product);
    }
    return runner_.run(graph);
  }

 private:
  /// Forks reuse ids, so the name must agree too.
  static bool knows(const PeerWeights& w) {
    if (w.id >= GGML_TYPE_COUNT) return false;
    const auto type = static_cast<ggml_type>(w.id);
    const char* name = ggml_type_name(type);
    return name != nullptr && strncasecmp(name, w.format, std::strlen(w.format)) == 0 &&
           Dialect::multiplies(type);
  }

  Runner runner_;
  Owner<ggml_context> context_;
  Owner<ggml_backend_buffer> memory_{nullptr, ggml_backend_buffer_free};
  std::vector<ggml_tensor*> tensors_;
};

const char* describe() {
  static std::string text;
  text = Dialect::title();
  const char* isa = ggml_cpu_has_avx512() != 0 ? ", AVX-512"
                    : ggml_cpu_has_avx2() != 0 ? ", AVX2"
                    : ggml_cpu_has_neon() != 0 ? ", NEON"
                                               : nullptr;
  return isa != nullptr ? text.append(isa).c_str() : nullptr;
}

void* load(const PeerWeights* w) {
  auto weights = std::make_unique<Weights>(*w);
  return weights->load(*w) ? weights.release() : nullptr;
}

#ifdef BITMILL_BENCH_IK
constexpr auto attend = nullptr;
#else
bool attend(const PeerAttention* a) {
  static Runner runner(a->threads);
  const std::size_t nodes = 8 * (a->layers + 1);
  const auto context = context_for(nodes);
  ggml_cgraph* graph = ggml_new_graph_custom(context.get(), nodes, false);
  const auto by_head = [&](ggml_type type, std::size_t rows, std::size_t heads, const void* data) {
    ggml_tensor* flat = matrix(context.get(), type, rows * heads, a->width, data);
    ggml_tensor* cube =
        ggml_reshape_3d(context.get(), flat, flat->ne[0], static_cast<std::int64_t>(heads),
                        static_cast<std::int64_t>(rows));
    return ggml_permute(context.get(), cube, 0, 2, 1, 3);
  };
  ggml_tensor* q = by_head(GGML_TYPE_F32, a->tokens, a->heads, a->q);
  ggml_tensor* mask = matrix(context.get(), GGML_TYPE_F16, a->tokens, a->keys, a->mask);
  const auto* at = static_cast<const std::byte*>(a->caches);
  const auto next_cache = [&] {
    ggml_tensor* cache = by_head(static_cast<ggml_type>(a->format), a->keys, a->cache_heads, at);
    at += ggml_nbytes(cache);
    return cache;
  };
  for (std::size_t layer = 0; layer < a->layers; ++layer) {
    ggml_tensor* k = next_cache();
    ggml_tensor* y = ggml_flash_attn_ext(context.get(), q, k, next_cache(), mask,
                                         1 / std::sqrt(static_cast<float>(a->width)), 0, 0);
    y->data = a->y;
    ggml_build_forward_expand(graph, y);
  }
  return runner.run(graph);
}
#endif

}  // namespace

extern "C" const PeerApi bitmill_peer{
    describe, load,
    [](void* loaded, std::size_t count, const float* x, std::size_t m, float* y) {
      return static_cast<Weights*>(loaded)->multiply(count, x, m, y);
    },
    [](void* loaded) { delete static_cast<Weights*>(loaded); }, attend};

}  // namespace bitmill::bench
