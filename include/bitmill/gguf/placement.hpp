// Finds the bytes of each tensor, and tells a damaged file from one tensor in a foreign layout.
//
// A header gives offsets but no sizes, so a tensor's room runs to the next tensor or the end of the
// file. A type id that disagrees with the room costs only that tensor, unless the rest of the file
// shows that an offset is wrong or the end is missing.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/gguf/cursor.hpp"
#include "bitmill/gguf/header.hpp"
#include "bitmill/gguf/layout.hpp"
#include "bitmill/gguf/trailing_bytes.hpp"

namespace bitmill::detail::gguf {

enum class Fit { unknown, exact, too_little_room, too_much_room };

inline Fit fit(const TensorEntry& tensor) {
  const auto layout = resolve_layout(tensor);
  if (!layout) return Fit::unknown;
  if (fits(tensor, layout->bytes)) return Fit::exact;
  return layout->bytes > tensor.room.size() ? Fit::too_little_room : Fit::too_much_room;
}

inline Status check_offset(const TensorEntry& tensor, Bytes data) {
  if (tensor.offset % tensor.alignment != 0) {
    return invalid_file("tensor ", quote(tensor.name), " is misaligned: its offset ", tensor.offset,
                        " is no multiple of ", tensor.alignment);
  }
  if (tensor.offset > data.size() || (tensor.offset == data.size() && tensor.weights() != 0)) {
    return invalid_file("the file is truncated: tensor ", quote(tensor.name), " starts at byte ",
                        tensor.offset, " of the data, and there are ", data.size());
  }
  return {};
}

/// A tensor with too little room may be in a fork's smaller layout. It overlaps the next one if
/// they start together, or if the file has bytes to spare elsewhere: an offset has then moved.
inline Status check_overlaps(std::span<TensorEntry* const> by_offset) {
  const bool bytes_to_spare =
      by_offset.front()->offset != 0 ||
      std::any_of(by_offset.begin(), by_offset.end(),
                  [](const TensorEntry* tensor) { return fit(*tensor) == Fit::too_much_room; });
  for (std::size_t i = 0; i + 1 < by_offset.size(); ++i) {
    const TensorEntry& tensor = *by_offset[i];
    const TensorEntry& next = *by_offset[i + 1];
    const bool cramped = fit(tensor) == Fit::too_little_room && !is_contested(tensor.type_id);
    if (tensor.offset == next.offset || (cramped && bytes_to_spare)) {
      return invalid_file("tensor ", quote(tensor.name), " at offset ", tensor.offset,
                          " overlaps tensor ", quote(next.name), " at offset ", next.offset);
    }
  }
  return {};
}

/// Writers pad the last tensor in full or not at all, so a file that ends anywhere else before the
/// end of the padding was cut.
inline Status check_end(const TensorEntry& last) {
  const auto layout = resolve_layout(last);
  if (!layout) return {};
  const std::size_t present = last.room.size();
  const std::size_t padded = round_up(layout->bytes, last.alignment);
  if (present == layout->bytes || present >= padded) return {};
  if (is_contested(last.type_id) && present % last.alignment == 0) return {};
  return invalid_file("the file is truncated: its last tensor, ", quote(last.name), ", has ",
                      present, " of ", present < layout->bytes ? layout->bytes : padded, " bytes");
}

/// Gives every tensor of `header` its room in `file`. Empty tensors get none.
inline Status place_tensors(Header& header, Bytes file, std::size_t alignment) {
  // A file without data may end before the padding.
  const Bytes data = file.subspan((std::min)(round_up(header.size, alignment), file.size()));

  std::size_t count = 0;
  for (TensorEntry& tensor : header.tensors) {
    tensor.alignment = alignment;
    if (Status status = check_offset(tensor, data); !status.ok()) return status;
    if (tensor.weights() != 0) header.by_offset[count++] = &tensor;
  }
  if (count == 0) return {};

  const std::span<TensorEntry*> by_offset = header.by_offset.span().first(count);
  std::sort(by_offset.begin(), by_offset.end(), [](const TensorEntry* a, const TensorEntry* b) {
    return a->offset != b->offset ? a->offset < b->offset : a < b;
  });
  for (std::size_t i = 0; i < count; ++i) {
    const auto start = static_cast<std::size_t>(by_offset[i]->offset);
    const auto end =
        i + 1 < count ? static_cast<std::size_t>(by_offset[i + 1]->offset) : data.size();
    by_offset[i]->room = data.subspan(start, end - start);
  }

  if (Status status = check_overlaps(by_offset); !status.ok()) return status;
  header.trailing_bytes = drop_trailing_bytes(by_offset);
  return check_end(*by_offset.back());
}

}  // namespace bitmill::detail::gguf
