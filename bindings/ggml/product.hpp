// A mul_mat or mul_mat_id node, as Tasks on ggml's threads and in its work buffer.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "plugin.hpp"

namespace bitmill::plugin {

/// A node is cut into jobs, each with one matrix of weights (or one stack of experts) and as many
/// sequences of X as share it and lie in order. Most nodes are a single job.
class Product {
 public:
  /// Whether the node is a product of types and shapes that bitmill has. It needs no memory yet.
  static bool suits(const ggml_tensor& node);

  /// Whether the node takes its matrices of weights one by one, and they start within the bundles
  /// of the packed layout. Packed, they would have to be unpacked for each product.
  static bool splits_bundles(const ggml_tensor& node);

  /// The node must suit, and its tensors have memory.
  Product(const ggml_tensor& node, Activations activations);

  bool is_packed() const { return packed_.has_value(); }

  /// Enough for up to `threads` threads.
  Result<std::size_t> workspace_bytes(unsigned threads) const;

  /// Every thread of the graph must call it, and all get the same status.
  Status run(const ggml_compute_params& params) const;

 private:
  /// Calls `use(task)`. `copy` is the memory for a copy of the weights, where one is needed.
  template <class Use>
  Status with_task(std::size_t job, unsigned threads, const std::byte* copy, Use use) const;

  Result<PackedWeights> packed_matrix(std::size_t matrix) const;
  bool can_borrow() const;
  void copy_weights(std::byte* copy, unsigned thread, unsigned threads) const;

  const ggml_tensor& y_;
  const ggml_tensor& w_;
  const ggml_tensor& x_;
  const ggml_tensor* ids_;  // null for mul_mat
  Activations activations_;
  std::optional<PackedTensor> packed_;
  std::size_t matrices_;
  std::size_t rows_;       // of each matrix
  std::size_t row_bytes_;  // without gaps
  std::size_t sequences_;  // in each job
  std::size_t jobs_;
  std::size_t copy_bytes_ = 0;  // for weights that cut through the packed layout
};

}  // namespace bitmill::plugin
