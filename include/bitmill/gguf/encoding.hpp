// How metadata values are laid out, and the one walk that both checks them and finds their ends.
//
//   number, boolean   its bytes
//   string            u64 length | bytes
//   array             u32 element type | u64 count | the elements, without tags or padding
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "bitmill/core/status.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/gguf/cursor.hpp"
#include "bitmill/gguf/limits.hpp"

namespace bitmill {

/// The type of a metadata value. The values are GGUF's tags.
enum class GgufType : std::uint32_t {
  u8 = 0,
  i8 = 1,
  u16 = 2,
  i16 = 3,
  u32 = 4,
  i32 = 5,
  f32 = 6,
  boolean = 7,
  string = 8,
  array = 9,
  u64 = 10,
  i64 = 11,
  f64 = 12,
};

namespace detail::gguf {

struct ValueTraits {
  std::string_view name;
  std::size_t min_bytes;  ///< The whole size, except for strings and arrays.
};

/// Indexed by tag.
inline constexpr auto value_traits = std::to_array<ValueTraits>({
    {"u8", 1},
    {"i8", 1},
    {"u16", 2},
    {"i16", 2},
    {"u32", 4},
    {"i32", 4},
    {"f32", 4},
    {"boolean", 1},
    {"string", 8},
    {"array", 12},
    {"u64", 8},
    {"i64", 8},
    {"f64", 8},
});

constexpr const ValueTraits& traits(GgufType type) {
  return value_traits[static_cast<std::size_t>(type)];
}

inline Result<GgufType> read_type(Cursor& cursor) {
  const auto tag = cursor.read<std::uint32_t>();
  if (!tag) return header_overrun("the type of a value");
  if (*tag >= value_traits.size()) return invalid_file("GGUF has no value type ", *tag);
  return static_cast<GgufType>(*tag);
}

struct ArrayHead {
  GgufType element_type;
  std::size_t size;
};

inline Result<ArrayHead> read_array_head(Cursor& cursor) {
  const Result<GgufType> type = read_type(cursor);
  if (!type.ok()) return type.status();
  const auto size = cursor.read<std::uint64_t>();
  if (!size) return header_overrun("the length of an array");
  if (!cursor.has_room(*size, traits(*type).min_bytes)) {
    return header_overrun("an array of ", *size, " ", traits(*type).name, " values");
  }
  return ArrayHead{*type, static_cast<std::size_t>(*size)};
}

/// Moves past `count` values that lie within `depth` arrays. Numbers are skipped without a look.
inline Status skip_values(Cursor& cursor, GgufType type, std::size_t count, std::size_t depth = 0) {
  if (type == GgufType::string) {
    for (std::size_t i = 0; i < count; ++i) {
      const Result<std::string_view> text = cursor.read_string(max_string_bytes);
      if (!text.ok()) return text.status();
    }
  } else if (type == GgufType::array) {
    for (std::size_t i = 0; i < count; ++i) {
      if (depth == max_nesting) return over_limit("the nesting of arrays", depth + 1, max_nesting);
      const Result<ArrayHead> head = read_array_head(cursor);
      if (!head.ok()) return head.status();
      Status status = skip_values(cursor, head->element_type, head->size, depth + 1);
      if (!status.ok()) return status;
    }
  } else if (!cursor.take(count, traits(type).min_bytes)) {
    return header_overrun("a value of type ", traits(type).name);
  }
  return {};
}

}  // namespace detail::gguf
}  // namespace bitmill
