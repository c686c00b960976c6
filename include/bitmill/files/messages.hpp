// The pieces of the readers' error messages, which must be safe to print whatever a file holds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "bitmill/core/status.hpp"

namespace bitmill::detail {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

enum class NonAscii { escape, keep };

/// `text` with control characters, and optionally all that is not ASCII, written as \xNN.
inline std::string escape(std::string_view text, NonAscii non_ascii) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = byte < 0x80 ? byte >= 0x20 && byte != 0x7F : non_ascii == NonAscii::keep;
    if (plain) {
      escaped += c;
    } else {
      escaped += {'\\', 'x', digits[byte / 16U], digits[byte % 16U]};
    }
  }
  return escaped;
}

/// A string from a file, in quotes, as printable ASCII and cut to a readable length.
inline std::string quote(std::string_view text) {
  constexpr std::size_t longest = 128;
  std::string shown = "'";
  shown += escape(text.substr(0, longest), NonAscii::escape);
  shown += text.size() > longest ? "...'" : "'";
  return shown;
}

template <class... Parts>
Status invalid_file(const Parts&... parts) {
  return error(StatusCode::invalid_file, parts...);
}

/// For a header that promises more bytes than follow; a cut and a bad length look the same.
template <class... Parts>
Status header_overrun(const Parts&... what) {
  return invalid_file("the header is truncated or damaged: the file ends within ", what...);
}

inline Status over_limit(std::string_view what, std::uint64_t found, std::size_t limit) {
  return error(StatusCode::unsupported, what, " is ", found, ", above the limit of ", limit);
}

/// `failure` with the place where it happened in front of its message.
template <class... Parts>
Status within(const Status& failure, const Parts&... place) {
  return error(failure.code(), place..., ": ", failure.message());
}

}  // namespace bitmill::detail
