// A flash_attn_ext node, as an AttentionTask on ggml's threads and in its work buffer.
#pragma once

#include <cstddef>
#include <vector>

#include "bitmill/attention.hpp"
#include "plugin.hpp"

namespace bitmill::plugin {

class FlashAttention {
 public:
  /// Whether the node is attention of a kind that bitmill has. Its widths and formats are for
  /// `workspace_bytes` to refuse.
  static bool suits(const ggml_tensor& node);

  /// The node must suit, and its tensors have memory.
  explicit FlashAttention(const ggml_tensor& node);

  /// Enough for up to `threads` threads.
  Result<std::size_t> workspace_bytes(unsigned threads) const;

  /// Every thread of the graph must call it, and all get the same status.
  Status run(const ggml_compute_params& params) const;

 private:
  /// `copy` is the memory for a copy of Q, where one is needed.
  Result<AttentionTask> make_task(unsigned threads, const std::byte* copy) const;
  CacheView cache_of(const ggml_tensor& tensor) const;
  void copy_queries(std::byte* copy, unsigned thread, unsigned threads) const;

  const ggml_tensor& y_;
  const ggml_tensor& q_;     // [slice][head][token][width], as ggml counts
  const ggml_tensor* rows_;  // null, or for each slice the rows of the cache that are its keys
  std::vector<Sequence> sequences_;
  std::size_t copy_bytes_ = 0;  // for a Q whose heads do not lie side by side
};

}  // namespace bitmill::plugin
