// The magic and the version that open a GGUF file, and what to tell a user who has something else.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "bitmill/core/status.hpp"
#include "bitmill/gguf/cursor.hpp"
#include "bitmill/gguf/messages.hpp"

namespace bitmill::detail::gguf {

inline bool looks_like_html(std::string_view start) {
  const auto contains = [start](std::string_view lowercase) {
    const auto same = [](char c, char lower) { return c == lower || c + ('a' - 'A') == lower; };
    return std::search(start.begin(), start.end(), lowercase.begin(), lowercase.end(), same) !=
           start.end();
  };
  return contains("<!doctype html") || contains("<html");
}

/// Safetensors has no magic: it opens with the 64-bit length of a JSON object, then the object.
inline bool looks_like_safetensors(std::string_view start) {
  return start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

/// Says what a file without GGUF's magic is instead.
inline Status explain_foreign_file(Bytes file) {
  const std::string_view start = as_text(file).substr(0, 512);
  const std::string_view magic = start.substr(0, 4);
  if (start.starts_with("version https://git-lfs")) {
    return invalid_file("this is a Git LFS pointer, not the model; fetch it with 'git lfs pull'");
  }
  if (magic == "PK\x03\x04") {
    return invalid_file("this is a zip archive, such as a PyTorch checkpoint, not a GGUF file");
  }
  if (magic == "lmgg" || magic == "fmgg" || magic == "tjgg" || magic == "algg") {
    return invalid_file("this is an old GGML file, which predates GGUF; convert it");
  }
  if (looks_like_safetensors(start)) {
    return invalid_file("this is a safetensors file; convert it to GGUF");
  }
  if (looks_like_html(start)) {
    return invalid_file("this is an HTML page; the download saved a web page, not the model");
  }
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    return invalid_file("the file starts with zeros, as an unfinished download does");
  }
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
