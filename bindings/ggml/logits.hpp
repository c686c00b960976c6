// Whether X may be rounded to 8 bits before a model's last product.
//
// Elsewhere the error is lost among the weights' own, but here it lands on the logits. A few values
// of GPT-2's last state are hundreds of times the rest, and rounding it raises perplexity by a
// fifth.
#pragma once

#include <ggml.h>

namespace bitmill::plugin {

/// Whether this mul_mat has the block-format weights that llama.cpp makes logits with.
bool makes_logits(const ggml_tensor& node);

/// For such a node. It reads X, and gives every thread the same answer.
bool rounding_would_blur(const ggml_tensor& node);

}  // namespace bitmill::plugin
