// Weights of any format may have one more scale, which files keep in a tensor of its own.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "bitmill/core/half.hpp"
#include "bitmill/gguf/tensor.hpp"

namespace bitmill::detail::gguf {

/// "a.weight" has its scale in "a.scale".
inline std::string side_scale_name(std::string_view weights) {
  constexpr std::string_view suffix = ".weight";
  if (weights.ends_with(suffix)) weights.remove_suffix(suffix.size());
  return std::string(weights).append(".scale");
}

/// A scale has one value for all experts, or one for each.
inline bool has_size_of_side_scale(const TensorEntry& scales, const TensorEntry& weights) {
  return scales.weights() == 1 || scales.weights() == weights.experts();
}

/// Whether the tensor that is named like the scale of `weights` is meant as one. With another size
/// it has another job, as on Gemma 4's router, except that NVFP4 is of no use without its scale.
inline bool is_side_scale(const TensorEntry& scales, const TensorEntry& weights) {
  return has_size_of_side_scale(scales, weights) || Format{weights.type_id} == Format::NVFP4;
}

/// The scale of one expert of `weights`, times `own`, the scale that lies within that tensor.
inline Result<float> side_scale(const TensorEntry& scales, const TensorEntry& weights,
                                std::size_t expert, float own) {
  const GgufTensor tensor = describe(scales);
  const std::size_t count = scales.weights();
  if (!tensor.supported || tensor.format != Format::F32 ||
      !has_size_of_side_scale(scales, weights)) {
    return error(StatusCode::unsupported, "tensor ", quote(weights.name), ": its scale ",
                 quote(scales.name), " should be 1 or ", weights.experts(), " F32 values, but is ",
                 count, " of type id ", scales.type_id);
  }
  const float scale = own * read<float>(&tensor.bytes[count == 1 ? 0 : expert * sizeof(float)]);
  if (is_finite(scale)) return scale;
  return invalid_file("tensor ", quote(weights.name), ": its scale ", quote(scales.name),
                      " is not finite");
}

}  // namespace bitmill::detail::gguf
