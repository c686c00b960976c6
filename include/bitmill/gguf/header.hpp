// Reads a header. It records what the header says; placement.hpp holds that against the data.
//
//   "GGUF" | u32 version | u64 tensors | u64 keys | the keys | the tensor entries | padding | data
//
// A tensor entry is: string name | u32 rank | u64 dimensions[rank] | u32 type id | u64 offset.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "bitmill/core/array.hpp"
#include "bitmill/core/checked.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/gguf/cursor.hpp"
#include "bitmill/gguf/limits.hpp"
#include "bitmill/gguf/metadata.hpp"
#include "bitmill/gguf/name_index.hpp"
#include "bitmill/gguf/signature.hpp"

namespace bitmill::detail::gguf {

/// ggml's four dimensions, innermost first. Any further ones are multiplied into the fourth.
using Shape = std::array<std::size_t, 4>;

struct TensorEntry {
  std::string_view name;
  std::uint32_t type_id = 0;
  bool rotated = false;      ///< Needs a transform of X that nobody applies. Set by mark_rotated.
  InputTransform transform;  ///< Set by Rotations, in place of that.
  std::size_t rank = 0;
  Shape shape = {1, 1, 1, 1};  ///< No product of these overflows, even in bytes.
  std::uint64_t offset = 0;    ///< From the start of the data.

  // Set by place_tensors.
  Bytes room;  ///< Up to the next tensor or the end of the file, so with any padding.
  std::size_t alignment = 1;

  std::size_t cols() const { return shape[0]; }
  std::size_t rows() const { return shape[1]; }
  std::size_t experts() const { return shape[2] * shape[3]; }
  std::size_t weights() const { return cols() * rows() * experts(); }
};

using TensorIndex = NameIndex<TensorEntry, &TensorEntry::name>;

struct Header {
  Metadata metadata;
  Array<TensorEntry> tensors;
  std::size_t size = 0;  ///< In bytes, without the padding after it.
  /// Room for place_tensors, whose failure must speak of the file and never of a lack of memory.
  Array<TensorEntry*> by_offset;
  std::size_t trailing_bytes = 0;  ///< After the last tensor. Set by place_tensors.
};

inline Status read_shape(Cursor& cursor, TensorEntry& tensor) {
  const auto rank = cursor.read<std::uint32_t>();
  if (!rank) return header_overrun("its shape");
  if (*rank > max_rank) return over_limit("the number of dimensions", *rank, max_rank);
  tensor.rank = (std::min)(std::size_t{*rank}, tensor.shape.size());

  // Twice the widest type, F64. If this product fits, so does every size and its padding.
  std::optional<std::size_t> most_bytes = 16;
  for (std::size_t axis = 0; axis < *rank; ++axis) {
    const auto length = cursor.read<std::uint64_t>();
    if (!length) return header_overrun("its shape");
    const auto size = static_cast<std::size_t>(*length);
    // A zero counts as one, or it would hide an overflow among the other dimensions.
    most_bytes = checked_mul(*most_bytes, (std::max)(size, std::size_t{1}));
    if (!most_bytes || !std::in_range<std::size_t>(*length)) {
      return invalid_file("its size overflows at dimension ", axis, ", which is ", *length);
    }
    tensor.shape[(std::min)(axis, tensor.shape.size() - 1)] *= size;
  }
  return {};
}

inline Status read_tensor_entry(Cursor& cursor, TensorEntry& tensor) {
  const Result<std::string_view> name = cursor.read_string(max_name_bytes);
  if (!name.ok()) return within(name.status(), "the name of a tensor");
  tensor.name = *name;
  if (Status status = read_shape(cursor, tensor); !status.ok()) {
    return within(status, "tensor ", quote(*name));
  }
  const auto type_id = cursor.read<std::uint32_t>();
  const auto offset = cursor.read<std::uint64_t>();
  if (!type_id || !offset) return header_overrun("the entry of tensor ", quote(*name));
  tensor.type_id = *type_id;
  tensor.offset = *offset;
  return {};
}

inline Result<Array<TensorEntry>> read_tensor_entries(Cursor& cursor, std::uint64_t count) {
  constexpr std::size_t smallest_entry = 8 + 4 + 4 + 8;
  if (!cursor.has_room(count, smallest_entry)) return header_overrun("its ", count, " tensors");
  if (count > max_tensors) return over_limit("the number of tensors", count, max_tensors);

  Array<TensorEntry> tensors;
  if (Status status = tensors.allocate(static_cast<std::size_t>(count)); !status.ok())
    return status;
  for (TensorEntry& tensor : tensors) {
    if (Status status = read_tensor_entry(cursor, tensor); !status.ok()) return status;
  }
  return {std::move(tensors)};
}

/// The result borrows from `file`.
inline Result<Header> read_header(Bytes file) {
  Cursor cursor(file);
  if (Status status = read_signature(cursor); !status.ok()) return status;
  const auto tensor_count = cursor.read<std::uint64_t>();
  const auto key_count = cursor.read<std::uint64_t>();
  if (!tensor_count || !key_count) return header_overrun("the counts of tensors and keys");

  Result<Metadata> metadata = Metadata::read(cursor, *key_count);
  if (!metadata.ok()) return metadata.status();
  Result<Array<TensorEntry>> tensors = read_tensor_entries(cursor, *tensor_count);
  if (!tensors.ok()) return tensors.status();
  Header header{std::move(*metadata), std::move(*tensors), file.size() - cursor.rest().size(), {}};
  if (Status status = header.by_offset.allocate(header.tensors.size()); !status.ok()) return status;
  return {std::move(header)};
}

}  // namespace bitmill::detail::gguf
