// Which nodes of a graph are bitmill's.
#include <ggml-backend-impl.h>

#include <algorithm>
#include <cstdint>
#include <iterator>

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

/// A lookup in embeddings that are also the output's weights.
bool is_lookup(const ggml_tensor& node) {
  return node.op == GGML_OP_GET_ROWS && node.type == GGML_TYPE_F32 && !node.src[0]->view_src &&
         ggml_is_matrix(node.src[0]) && ggml_is_contiguous(node.src[1]);
}

Status look_up(const PackedTensor& table, const ggml_tensor& node,
               const ggml_compute_params& params) {
  const auto weights = table.weights();
  if (!weights.ok()) return weights.status();
  const auto first = static_cast<std::size_t>(ggml_nrows(&node) * params.ith / params.nth);
  const auto end = static_cast<std::size_t>(ggml_nrows(&node) * (params.ith + 1) / params.nth);
  const std::size_t cols = extent(node, 0);
  return gather_rows(
      *weights, {static_cast<const std::int32_t*>(node.src[1]->data) + first, end - first},
      MatrixView<float>{static_cast<float*>(node.data) + first * cols, end - first, cols});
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
    return !reads_packed(*node) || ggml_is_empty(node) || Product::suits(*node) || is_lookup(*node);
  }

  ggml::cpu::tensor_traits* get_tensor_traits(const ggml_tensor* node) override {
    return reads_packed(*node) || is_product_in_place(*node) ? this : nullptr;
  }

  bool work_size(int threads, const ggml_tensor* node, std::size_t& size) override {
    if (!Product::suits(*node)) return false;
    const auto bytes = product_of(*node).workspace_bytes(static_cast<unsigned>(threads));
    if (bytes.ok()) size = *bytes;
    return bytes.ok();
  }

  bool compute_forward(ggml_compute_params* params, ggml_tensor* node) override {
    if (Product::suits(*node)) return multiply(*params, *node);
    const auto table = is_lookup(*node) ? packed_owner(*node->src[0]) : std::nullopt;
    // Left to ggml, the node would take packed bytes for plain ones.
    require(table ? look_up(*table, *node, *params)
                  : detail::error(StatusCode::unsupported, "this ", ggml_op_desc(node),
                                  " cannot read packed weights; run llama.cpp with --no-repack"),
            *node);
    return true;
  }

  static bool multiply(const ggml_compute_params& params, const ggml_tensor& node) {
    const Product product = product_of(node);
    // What work_size declined is ggml's, which every thread finds before any waits for another.
    if (!reads_packed(node) && !product.workspace_bytes(static_cast<unsigned>(params.nth)).ok())
      return false;
    require(product.run(params), node);
    auto& packed = node.op == GGML_OP_MUL_MAT ? counts.packed : counts.packed_experts;
    if (params.ith == 0) ++(product.is_packed() ? packed : counts.in_place);
    return true;
  }
};

}  // namespace

ggml::cpu::extra_buffer_type& operations() {
  static auto* const instance = new Operations;  // never freed: graphs may run during exit
  return *instance;
}

}  // namespace bitmill::plugin
