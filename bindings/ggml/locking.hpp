// llama.cpp's --mlock. It locks only the buffers that hold plain bytes, and tells no backend that
// it did. So the plug-in looks whether the model's other weights are locked, and does as it finds.
#pragma once

#include <ggml.h>

#include "bitmill/core/buffer.hpp"

namespace bitmill::plugin {

/// For memory that has just been allocated, and for memory that is about to be freed.
void remember_for_locking(const detail::Buffer& memory);
void forget_for_locking(const detail::Buffer& memory);

/// If the node reads weights in ggml's own memory, the new buffers follow their example.
void lock_like_weights_of(const ggml_tensor& node);

}  // namespace bitmill::plugin
