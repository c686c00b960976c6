// Whether X may be rounded to 8 bits before a product that feeds a softmax.
//
// Elsewhere the error is lost among the weights' own, but here it is exponentiated. A few values of
// GPT-2's states are hundreds of times the rest, and rounding the last raises perplexity by a
// fifth.
#pragma once

#include <ggml.h>

namespace bitmill::plugin {

/// Whether this mul_mat has block-format weights that llama.cpp makes logits, queries or keys with.
bool feeds_softmax(const ggml_tensor& node);

/// For such a node. It reads X, and gives every thread the same answer.
bool rounding_would_blur(const ggml_tensor& node);

}  // namespace bitmill::plugin
