// The key-value section of a header. Each entry is: string key | u32 type | value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "bitmill/core/status.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/gguf/cursor.hpp"
#include "bitmill/gguf/encoding.hpp"
#include "bitmill/gguf/limits.hpp"
#include "bitmill/gguf/name_index.hpp"
#include "bitmill/gguf/value.hpp"

namespace bitmill::detail::gguf {

inline Result<GgufKeyValue> read_key_value(Cursor& cursor) {
  const Result<std::string_view> key = cursor.read_string(max_name_bytes);
  if (!key.ok()) return within(key.status(), "the name of a key");
  const Result<GgufType> type = read_type(cursor);
  const Result<GgufValue> value = type.ok() ? read_value(cursor, *type) : type.status();
  if (!value.ok()) return within(value.status(), "key ", quote(*key));
  return GgufKeyValue{*key, *value};
}

class Metadata {
 public:
  static Result<Metadata> read(Cursor& cursor, std::uint64_t count) {
    constexpr std::size_t smallest_entry = 8 + 4 + 1;
    if (!cursor.has_room(count, smallest_entry)) return header_overrun("its ", count, " keys");
    if (count > max_keys) return over_limit("the number of keys", count, max_keys);

    Metadata metadata;
    Array<const GgufKeyValue*> addresses;
    const auto size = static_cast<std::size_t>(count);
    if (Status status = metadata.entries_.allocate(size); !status.ok()) return status;
    if (Status status = addresses.allocate(size); !status.ok()) return status;
    for (std::size_t i = 0; i < size; ++i) {
      const Result<GgufKeyValue> entry = read_key_value(cursor);
      if (!entry.ok()) return entry.status();
      metadata.entries_[i] = *entry;
      addresses[i] = &metadata.entries_[i];
    }

    metadata.index_ = Index(std::move(addresses));
    if (const GgufKeyValue* twice = metadata.index_.duplicate()) {
      return invalid_file("duplicate key ", quote(twice->key));
    }
    return {std::move(metadata)};
  }

  std::span<const GgufKeyValue> entries() const { return {entries_.begin(), entries_.size()}; }

  bool contains(std::string_view key) const { return index_.find(key) != nullptr; }

  template <MetadataType T>
  Result<T> get(std::string_view key) const {
    const GgufKeyValue* const entry = index_.find(key);
    if (entry == nullptr) return error(StatusCode::not_found, "there is no key ", quote(key));
    Result<T> value = entry->value.as<T>();
    if (!value.ok()) return within(value.status(), "key ", quote(key));
    return value;
  }

  /// A number that the reader itself needs: if that is absent or mistyped, the file is at fault.
  Result<std::uint32_t> require(std::string_view key) const {
    Result<std::uint32_t> number = get<std::uint32_t>(key);
    if (!number.ok()) return invalid_file(number.status().message());
    return number;
  }

 private:
  using Index = NameIndex<const GgufKeyValue, &GgufKeyValue::key>;

  Array<GgufKeyValue> entries_;
  Index index_;
};

}  // namespace bitmill::detail::gguf
