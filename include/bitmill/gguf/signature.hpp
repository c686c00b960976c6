// The magic and the version that open a GGUF file, and what to tell a user who has something else.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "bitmill/core/status.hpp"
#include "bitmill/files/downloads.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/gguf/cursor.hpp"

namespace bitmill::detail::gguf {

/// Safetensors has no magic: it opens with the 64-bit length of a JSON object, then the object.
inline bool looks_like_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

/// Says what a file without GGUF's magic is instead.
inline Status explain_foreign_file(Bytes file) {
  const std::string_view start = as_text(file).substr(0, 512);
  const std::string_view magic = start.substr(0, 4);
  if (magic == "PK\x03\x04") {
    return invalid_file("this is a zip archive, such as a PyTorch checkpoint, not a GGUF file");
  }
  if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg" || magic == "algg") {
    return invalid_file("this is an old GGML file, which predates GGUF; convert it");
  }
  if (looks_like_safetensors(start)) {
    return invalid_file("this is a safetensors file; open its folder as a Checkpoint");
  }
  if (Status status = check_download(file); !status.ok()) return status;
  return invalid_file("this is not a GGUF file: it starts with ", quote(start.substr(0, 16)));
}

/// Moves past the magic and the version. Versions 2 and 3 have the same little-endian layout.
inline Status read_signature(Cursor& cursor) {
  constexpr std::string_view magic = "GGUF";
  if (!magic.starts_with(as_text(cursor.rest()).substr(0, magic.size()))) {
    return explain_foreign_file(cursor.rest());
  }
  if (!cursor.take(magic.size())) return header_overrun("the magic");
  const auto version = cursor.read<std::uint32_t>();
  if (!version) return header_overrun("the version");

  if (*version == 2 || *version == 3) return {};
  if (*version == 0) return invalid_file("there is no GGUF version 0: the header is damaged");
  if (*version == 1) {
    return error(StatusCode::unsupported, "GGUF version 1 is obsolete; convert the model again");
  }
  // No flag gives the byte order, but a small number written backwards has its low bytes clear.
  if (*version % (1U << 24) == 0) {
    return error(StatusCode::unsupported, "this GGUF file is big-endian; use a little-endian one");
  }
  return error(StatusCode::unsupported, "GGUF version ", *version,
               " is newer than this reader, which knows versions 2 and 3");
}

}  // namespace bitmill::detail::gguf
