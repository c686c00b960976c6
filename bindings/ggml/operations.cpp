// Which nodes of a graph are bitmill's.
#include <ggml-backend-impl.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <iterator>
#include <mutex>

#include "attention.hpp"
#include "locking.hpp"
#include "product.hpp"

// ggml defines these in its CPU library, whose symbols a plug-in cannot count on seeing: llama.cpp
// may have loaded that library privately too.
ggml::cpu::tensor_traits::~tensor_traits() = default;
ggml::cpu::extra_buffer_type::~extra_buffer_type() = default;

namespace bitmill::plugin {
namespace {

bool reads_packed(const ggml_tensor& node) {
  return std::any_of(std::begin(node.src), std::end(node.src),
                     [](const ggml_tensor* source) { return source && packed_owner(*source); });
}

/// ggml computes such a product by a fast transform, without reading the weights.
bool is_hadamard_transform(const ggml_tensor& node) {
  return node.op == GGML_OP_MUL_MAT && node.op_params[1] == GGML_HINT_SRC0_IS_HADAMARD;
}

/// Floats, and all weights under `--no-repack`, stay in ggml's memory and are multiplied there.
bool is_product_in_place(const ggml_tensor& node) {
  if (node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) return false;
  ggml_backend_buffer* const buffer = owner(*node.src[0]).buffer;
  return buffer && buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS &&
         (buffer->buft == buffer_type() || ggml_backend_buffer_is_host(buffer)) &&
         Product::suits(node) && !is_hadamard_transform(node);
}

/// A lookup in embeddings that are also the output's weights. Returns whether it is one.
bool look_up(const ggml_compute_params& params, const ggml_tensor& node) {
  const auto table = node.op == GGML_OP_GET_ROWS ? packed_owner(*node.src[0]) : std::nullopt;
  if (!table || node.type != GGML_TYPE_F32 || node.src[0]->view_src ||
      !ggml_is_matrix(node.src[0]) || !ggml_is_contiguous(node.src[1]))
    return false;
  const std::span ids{static_cast<const std::int32_t*>(node.src[1]->data),
                      static_cast<std::size_t>(ggml_nrows(&node))};
  if (std::ranges::any_of(ids, [&](std::int32_t id) { return id < 0 || id >= node.src[0]->ne[1]; }))
    return false;
  const auto first = static_cast<std::size_t>(ggml_nrows(&node) * params.ith / params.nth);
  const auto end = static_cast<std::size_t>(ggml_nrows(&node) * (params.ith + 1) / params.nth);
  const std::size_t cols = extent(node, 0);
  return gather_rows(
             *table->weights(), ids.subspan(first, end - first),
             MatrixView<float>{static_cast<float*>(node.data) + first * cols, end - first, cols})
      .ok();
}

/// Beside a GPU, llama.cpp prefers that device's pinned memory to any buffer of the CPU's.
void advise_on_pinned_weights(const ggml_tensor& w) {
  ggml_backend_buffer_type* const type = owner(w).buffer->buft;
  if (!ggml_is_quantized(w.type) || !type->device ||
      ggml_backend_dev_host_buffer_type(type->device) != type)
    return;
  static std::once_flag once;
  std::call_once(once, [type] {
    std::fprintf(stderr,
                 "bitmill: the CPU's weights lie in %s, where they cannot be packed; "
                 "run llama.cpp with --no-host\n",
                 ggml_backend_buft_name(type));
  });
}

/// llama.cpp chooses the home of each weight by asking about a node whose weight has an empty
/// buffer. The buffers of a model that is only being measured are empty too, but hold weights.
bool is_asking_where_to_put(const ggml_tensor* tensor) {
  return tensor && tensor->buffer && tensor->buffer->buft == buffer_type() &&
         tensor->buffer->size == 0 && tensor->buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

/// A graph may say that X must keep more than 8 bits.
Product product_of(const ggml_tensor& node) {
  const ggml_prec least = ggml_prec_get_src(&node, 1);
  const bool unrounded = least != GGML_PREC_UNDEFINED && least < GGML_PREC_Q8;
  return {node, unrounded ? Activations::f32 : settings.activations};
}

class Operations final : public ggml::cpu::extra_buffer_type, ggml::cpu::tensor_traits {
  /// Asked only about nodes with a source in bitmill's buffers.
  bool supports_op(ggml_backend_dev_t, const ggml_tensor* node) override {
    // Embeddings are turned away: in the mapped file, only the rows in use take memory.
    if (std::any_of(std::begin(node->src), std::end(node->src), is_asking_where_to_put))
      return Product::suits(*node) && !Product::splits_bundles(*node) &&
             packed_owner(*node->src[0]);
    return true;
  }

  ggml::cpu::tensor_traits* get_tensor_traits(const ggml_tensor* node) override {
    if (is_handing_back) return nullptr;
    lock_like_weights_of(*node);
    return reads_packed(*node) || is_product_in_place(*node) || FlashAttention::suits(*node)
               ? this
               : nullptr;
  }

  bool work_size(int threads, const ggml_tensor* node, std::size_t& size) override {
    const auto bytes = workspace_bytes(*node, threads);
    if (bytes) size = *bytes;
    return bytes.has_value();
  }

  bool compute_forward(ggml_compute_params* params, ggml_tensor* node) override {
    const bool is_packed = reads_packed(*node);
    // What work_size declined is ggml's, which every thread finds before any waits for another.
    if (!is_packed && !workspace_bytes(*node, params->nth)) return false;
    if (!compute(*params, *node)) hand_back(*params, *node);
    return true;
  }

  static std::optional<std::size_t> workspace_bytes(const ggml_tensor& node, int threads) {
    const auto of = [threads](const auto& work) {
      const auto bytes = work.workspace_bytes(static_cast<unsigned>(threads));
      return bytes.ok() ? std::optional(*bytes) : std::nullopt;
    };
    if (FlashAttention::suits(node)) return of(FlashAttention(node));
    return Product::suits(node) ? of(product_of(node)) : std::nullopt;
  }

  /// Says whether it could.
  static bool compute(const ggml_compute_params& params, const ggml_tensor& node) {
    const auto run = [&](const auto& work, std::atomic<std::uint64_t>& count) {
      const bool ran = work.run(params).ok();
      if (ran && params.ith == 0) ++count;
      return ran;
    };
    if (FlashAttention::suits(node)) return run(FlashAttention(node), counts.attention);
    if (!Product::suits(node)) return look_up(params, node);
    const Product product = product_of(node);
    if (product.is_packed())
      return run(product, node.op == GGML_OP_MUL_MAT ? counts.packed : counts.packed_experts);
    if (params.ith == 0) advise_on_pinned_weights(*node.src[0]);
    return run(product, counts.in_place);
  }
};

}  // namespace

ggml::cpu::extra_buffer_type& operations() {
  static auto* const instance = new Operations;  // never freed: graphs may run during exit
  return *instance;
}

}  // namespace bitmill::plugin
