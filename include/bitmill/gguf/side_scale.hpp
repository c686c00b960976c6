// NVFP4 weights have one more scale, which files keep in a tensor of its own.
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

/// The tensor holds one float for all `experts`, or one for each.
inline Result<float> side_scale(const TensorEntry& scales, std::size_t experts,
                                std::size_t expert) {
  const GgufTensor tensor = describe(scales);
  const std::size_t count = scales.weights();
  if (!tensor.supported || tensor.format != Format::F32 || (count != 1 && count != experts)) {
    return error(StatusCode::unsupported, "its scale ", quote(scales.name), " should be 1 or ",
                 experts, " F32 values, but is ", count, " of type id ", scales.type_id);
  }
  const auto scale = read<float>(&tensor.bytes[count == 1 ? 0 : expert * sizeof(float)]);
  if (!is_finite(scale)) return invalid_file("its scale ", quote(scales.name), " is not finite");
  return scale;
}

}  // namespace bitmill::detail::gguf
