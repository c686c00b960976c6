// What a tensor's type id means: which format, in how many bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/format.hpp"
#include "bitmill/formats/registry.hpp"
#include "bitmill/formats/weight_rows.hpp"
#include "bitmill/gguf/header.hpp"

namespace bitmill::detail::gguf {

/// Types that ggml defines and the registry lacks. Their names make a better refusal, and their
/// sizes show whether a file that ends in one is complete.
inline constexpr auto other_types = std::to_array<FormatInfo>({
    {Format{24}, "I8", 1, 1, false},
    {Format{25}, "I16", 1, 2, false},
    {Format{26}, "I32", 1, 4, false},
    {Format{27}, "I64", 1, 8, false},
    {Format{28}, "F64", 1, 8, false},
});

constexpr std::optional<FormatInfo> type_info(Format format) {
  if (is_gguf_type(format) && format_info(format)) return format_info(format);
  for (const FormatInfo& info : other_types) {
    if (info.format == format) return info;
  }
  return std::nullopt;
}

/// ggml and its forks agree on the types that they define up to TQ2_0. Later ids were handed out
/// more than once, so there a surprising size is no proof of damage.
constexpr bool is_contested(std::uint32_t type_id) {
  return type_id > static_cast<std::uint32_t>(Format::TQ2_0);
}

struct Layout {
  Format format;
  std::string_view name;
  std::size_t bytes;  ///< Of the whole tensor with its trailer, without padding.
  std::size_t trailer_bytes = 0;
  bool multiplied = false;
};

/// Whether `bytes` of data fill the tensor's room, but for padding.
inline bool fits(const TensorEntry& tensor, std::size_t bytes) {
  return bytes <= tensor.room.size() && tensor.room.size() - bytes < tensor.alignment;
}

/// Nothing if the tensor does not divide into the type's blocks.
inline std::optional<Layout> layout_as(const FormatInfo& type, const TensorEntry& tensor) {
  const bool multiplied = name(type.format) == type.name;
  const bool flat = multiplied && type.format == Format::I2_S;
  if ((flat ? tensor.weights() : tensor.cols()) % type.block_weights != 0) return std::nullopt;
  const std::size_t blocks = tensor.weights() / type.block_weights;
  const std::size_t trailer = flat && blocks != 0 ? i2_s_trailer_bytes : 0;
  return Layout{type.format, type.name, blocks * type.block_bytes + trailer, trailer, multiplied};
}

/// What the tensor's id means today.
inline std::optional<Layout> current_layout(const TensorEntry& tensor) {
  const auto type = type_info(Format{tensor.type_id});
  return type ? layout_as(*type, tensor) : std::nullopt;
}

/// What the tensor's id means in older files, where that is something else.
inline std::optional<Layout> former_layout(const TensorEntry& tensor) {
  switch (Format{tensor.type_id}) {
    case Format::I2_S: return layout_as({Format{36}, "IQ4_NL_4_4", 32, 18, false}, tensor);
    case Format::Q2_0: return layout_as(*format_info(Format::PQ2_0), tensor);
    default: return std::nullopt;
  }
}

/// Whether the padding hides which of its id's two layouts a tensor has.
inline bool is_ambiguous(const TensorEntry& tensor) {
  const auto current = current_layout(tensor);
  const auto former = former_layout(tensor);
  return current && former && current->bytes != former->bytes && fits(tensor, current->bytes) &&
         fits(tensor, former->bytes);
}

/// The layout that a tensor claims, or nothing for an unknown id or rows that end within a block.
/// A former layout must be padded in full or not at all, or a cut file could pass for it.
inline std::optional<Layout> resolve_layout(const TensorEntry& tensor) {
  const auto current = current_layout(tensor);
  if (current && fits(tensor, current->bytes)) return current;
  const auto former = former_layout(tensor);
  const std::size_t room = tensor.room.size();
  if (former && (room == former->bytes || room == round_up(former->bytes, tensor.alignment)))
    return former;
  return current;
}

}  // namespace bitmill::detail::gguf
