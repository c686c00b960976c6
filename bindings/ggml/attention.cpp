#include "attention.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

namespace bitmill::plugin {
namespace {

enum Source { queries, keys, values, mask, sinks, key_rows };
enum Parameter { scale, alibi_bias, soft_cap };

float parameter(const ggml_tensor& node, Parameter which) {
  return std::bit_cast<float>(node.op_params[which]);
}

bool is_cache(const ggml_tensor& tensor) {
  return format_of(tensor.type) && tensor.nb[0] == ggml_type_size(tensor.type) &&
         !packed_owner(tensor);
}

/// Whether it is a batch of matrices, with a row for each token.
bool has_token_rows(const ggml_tensor& q) {
  const std::size_t head = extent(q, 0) * sizeof(float), row = extent(q, 2) * head;
  return (q.ne[2] == 1 || q.nb[2] == head) && (q.ne[1] == 1 || q.nb[1] >= row) &&
         (q.ne[3] == 1 || q.nb[3] >= (extent(q, 1) - 1) * q.nb[1] + row) &&
         (q.nb[1] | q.nb[3]) % sizeof(float) == 0;
}

}  // namespace

bool FlashAttention::suits(const ggml_tensor& node) {
  if (node.op != GGML_OP_FLASH_ATTN_EXT || ggml_is_empty(&node) || !ggml_is_contiguous(&node))
    return false;
  const ggml_tensor& q = *node.src[queries];
  const ggml_tensor* const hides = node.src[mask];
  return q.type == GGML_TYPE_F32 && q.nb[0] == sizeof(float) && is_cache(*node.src[keys]) &&
         is_cache(*node.src[values]) && parameter(node, alibi_bias) <= 0 &&
         (!hides || (hides->ne[2] == 1 && hides->ne[3] == q.ne[3]));
}

FlashAttention::FlashAttention(const ggml_tensor& node)
    : y_(node),
      q_(*node.src[queries]),
      rows_(node.src[key_rows]),
      sequences_(extent(q_, 3),
                 {extent(q_, 1), rows_ ? extent(*rows_, 0) : extent(*node.src[keys], 1)}) {
  for (std::size_t slice = 0; rows_ && slice < sequences_.size(); ++slice) {
    const std::size_t count = sequences_[slice].keys;
    sequences_[slice].pages = {static_cast<const std::int32_t*>(rows_->data) + slice * count,
                               count};
  }
  if (!has_token_rows(q_))
    copy_bytes_ = static_cast<std::size_t>(ggml_nelements(&q_)) * sizeof(float);
}

/// Each slice has a page of its own. With a list of rows, each row is a page.
CacheView FlashAttention::cache_of(const ggml_tensor& tensor) const {
  return {.format = static_cast<Format>(tensor.type),
          .bytes = {static_cast<const std::byte*>(tensor.data), ggml_nbytes(&tensor)},
          .rows = rows_ ? 1 : extent(tensor, 1),
          .heads = extent(tensor, 2),
          .width = extent(tensor, 0),
          .pages = extent(tensor, rows_ ? 1 : 3),
          .head_stride = tensor.nb[2],
          .row_stride = tensor.nb[1],
          .page_stride = tensor.nb[rows_ ? 1 : 3]};
}

Result<AttentionTask> FlashAttention::make_task(unsigned threads, const std::byte* copy) const {
  const std::size_t slices = extent(q_, 3), tokens = extent(q_, 1), heads = extent(q_, 2);
  BatchView<const float> q{reinterpret_cast<const float*>(copy), slices, tokens,
                           heads * extent(q_, 0)};
  if (copy_bytes_ == 0) {
    q.data = static_cast<const float*>(q_.data);
    q.stride = q_.nb[1] / sizeof(float);
    q.batch_stride = q_.nb[3] / sizeof(float);
  }
  Attention attention{
      .q = q,
      .k = cache_of(*y_.src[keys]),
      .v = cache_of(*y_.src[values]),
      .y = MatrixView{static_cast<float*>(y_.data), slices * tokens, heads * extent(y_, 0)},
      .sequences = sequences_,
      .causal = false,
      .scale = parameter(y_, scale),
      .soft_cap = parameter(y_, soft_cap)};
  if (const ggml_tensor* hides = y_.src[mask]) {
    attention.mask = BatchView{static_cast<const Half*>(hides->data),
                               slices,
                               tokens,
                               extent(*hides, 0),
                               hides->nb[1] / sizeof(Half),
                               hides->nb[3] / sizeof(Half)};
  }
  if (const ggml_tensor* scores = y_.src[sinks])
    attention.sinks = {static_cast<const float*>(scores->data), heads};
  return AttentionTask::create(attention, {threads, settings.isa});
}

Result<std::size_t> FlashAttention::workspace_bytes(unsigned threads) const {
  // A copy has no memory yet, so Q itself stands in for it.
  const auto task = make_task(threads, static_cast<const std::byte*>(q_.data));
  if (!task.ok()) return task.status();
  return copy_bytes_ + task->workspace_bytes();
}

void FlashAttention::copy_queries(std::byte* copy, unsigned thread, unsigned threads) const {
  const std::size_t bytes = extent(q_, 0) * sizeof(float), tokens = extent(q_, 1),
                    heads = extent(q_, 2);
  for (std::size_t i = thread; i < copy_bytes_ / bytes; i += threads) {
    const std::size_t at =
        i % heads * q_.nb[2] + i / heads % tokens * q_.nb[1] + i / heads / tokens * q_.nb[3];
    std::memcpy(copy + i * bytes, static_cast<const std::byte*>(q_.data) + at, bytes);
  }
}

Status FlashAttention::run(const ggml_compute_params& params) const {
  const auto thread = static_cast<unsigned>(params.ith),
             threads = static_cast<unsigned>(params.nth);
  auto* const copy = static_cast<std::byte*>(params.wdata);
  if (params.wsize < copy_bytes_) return detail::invalid_argument("the work buffer is too small");
  const auto task = make_task(threads, copy);
  if (!task.ok()) return task.status();
  const std::span workspace{copy + copy_bytes_, params.wsize - copy_bytes_};
  copy_queries(copy, thread, threads);
  if (Status status = task->prepare(workspace, thread, threads); !status.ok()) return status;
  settings.barrier(params.threadpool);
  return task->compute(workspace, thread, threads);
}

}  // namespace bitmill::plugin
