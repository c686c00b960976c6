// Tells the last tensor of a file from whatever follows it, such as a signature or more padding.
//
// Elsewhere a tensor's size confirms the layout of its type id. Where an id has had several
// layouts, a last tensor that is followed by more bytes needs other evidence.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include "bitmill/core/checked.hpp"
#include "bitmill/gguf/cursor.hpp"
#include "bitmill/gguf/header.hpp"
#include "bitmill/gguf/layout.hpp"

namespace bitmill::detail::gguf {

inline bool is_all_zeros(Bytes bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte b) { return b == std::byte{0}; });
}

/// Whether the data stops where `layout` ends, with only zeros after it.
inline bool data_ends_with(const TensorEntry& tensor, const std::optional<Layout>& layout) {
  if (!layout || layout->bytes > tensor.room.size()) return false;
  const Bytes data = tensor.room.first(layout->bytes);
  return !is_all_zeros(data.last((std::min)(data.size(), i2_s_trailer_bytes))) &&
         is_all_zeros(tensor.room.subspan(data.size()));
}

/// The layout of the last tensor, whatever follows it, or nothing if that would be a guess.
inline std::optional<Layout> layout_of_last(const TensorEntry& last,
                                            std::span<TensorEntry* const> others) {
  const auto current = current_layout(last);
  const auto former = former_layout(last);

  // One file gives an id one layout.
  for (const TensorEntry* other : others) {
    if (other->type_id != last.type_id || is_ambiguous(*other)) continue;
    const auto layout = resolve_layout(*other);
    if (!layout) continue;
    if (!fits(*other, layout->bytes)) return std::nullopt;
    return former && former->name == layout->name ? former : current;
  }

  // Q8_1 once had two F32 scales, where it now has two of F16.
  if (!is_contested(last.type_id) && Format{last.type_id} != Format::Q8_1) return current;
  if (const auto layout = resolve_layout(last); layout && fits(last, layout->bytes)) return layout;
  if (data_ends_with(last, current)) return current;
  return data_ends_with(last, former) ? former : std::nullopt;
}

/// Takes what is neither data nor padding out of the last tensor's room. Returns its size.
inline std::size_t drop_trailing_bytes(std::span<TensorEntry* const> by_offset) {
  TensorEntry& last = *by_offset.back();
  const auto layout = layout_of_last(last, by_offset.first(by_offset.size() - 1));
  if (!layout || last.room.size() <= layout->bytes) return 0;
  const Bytes rest = last.room.subspan(layout->bytes);
  const std::size_t padding = round_up(layout->bytes, last.alignment) - layout->bytes;
  // Fewer zeros than the padding needs are a cut, which check_end reports.
  if (rest.size() == padding || (rest.size() < padding && is_all_zeros(rest))) return 0;
  last.room = last.room.first(layout->bytes);
  return rest.size();
}

}  // namespace bitmill::detail::gguf
