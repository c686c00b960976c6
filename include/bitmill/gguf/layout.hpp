// What a tensor's type id means: which format, in how many bytes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "bitmill/core/format.hpp"
#include "bitmill/formats/registry.hpp"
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
    {Format{39}, "MXFP4", 32, 17, false},
    {Format{40}, "NVFP4", 64, 36, false},
    {Format{41}, "Q1_0", 128, 18, false},
    {Format{42}, "Q2_0", 64, 18, false},
});

constexpr std::optional<FormatInfo> type_info(Format format) {
  if (const auto info = format_info(format)) return info;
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
  std::size_t bytes;  ///< Of the whole tensor, without padding.
};

/// The layout that a tensor claims, or nothing for an unknown id or rows that end within a block.
/// This is the one place where an id becomes a format and a size: a format with a trailer adds it
/// here, and formats that share an id are told apart here, by which of them `fits`.
inline std::optional<Layout> resolve_layout(const TensorEntry& tensor) {
  const auto info = type_info(Format{tensor.type_id});
  if (!info || tensor.cols() % info->block_weights != 0) return std::nullopt;
  return Layout{info->format, info->name,
                tensor.weights() / info->block_weights * info->block_bytes};
}

/// Whether `bytes` of data fill the tensor's room, but for padding.
inline bool fits(const TensorEntry& tensor, std::size_t bytes) {
  return bytes <= tensor.room.size() && tensor.room.size() - bytes < tensor.alignment;
}

}  // namespace bitmill::detail::gguf
