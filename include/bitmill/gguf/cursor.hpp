// The only way in which the reader takes bytes from a header.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/files/messages.hpp"

namespace bitmill::detail::gguf {

static_assert(std::endian::native == std::endian::little,
              "GGUF weights are used in place, which needs a little-endian machine");

/// Reads forward through borrowed bytes and never past their end.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(Bytes bytes) : rest_(bytes) {}

  Bytes rest() const { return rest_; }

  /// Whether `count` items of `item_bytes` each could still follow. Safe for any count.
  bool has_room(std::uint64_t count, std::size_t item_bytes) const {
    return count <= rest_.size() / item_bytes;
  }

  std::optional<Bytes> take(std::uint64_t count, std::size_t item_bytes = 1) {
    if (!has_room(count, item_bytes)) return std::nullopt;
    const Bytes taken = rest_.first(static_cast<std::size_t>(count) * item_bytes);
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  template <class Number>
  std::optional<Number> read() {
    const auto bytes = take(sizeof(Number));
    if (!bytes) return std::nullopt;
    return detail::read<Number>(bytes->data());
  }

  /// A 64-bit length and that many bytes.
  Result<std::string_view> read_string(std::size_t limit) {
    const auto length = read<std::uint64_t>();
    if (!length) return header_overrun("the length of a string");
    const auto bytes = take(*length);
    if (!bytes) return header_overrun("a string of ", *length, " bytes");
    if (*length > limit) return over_limit("the length of a string", *length, limit);
    return as_text(*bytes);
  }

 private:
  Bytes rest_;
};

}  // namespace bitmill::detail::gguf
