// Reading the small text files in which Linux describes the machine.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "bitmill/core/compiler.hpp"

namespace bitmill::detail {

/// Empty if the file cannot be read.
inline std::string read_text_file(const std::string& path) {
  std::string text;
  BITMILL_STANDARD_C_BEGIN
  std::FILE* const file = std::fopen(path.c_str(), "r");
  BITMILL_STANDARD_C_END
  if (file != nullptr) {
    const auto close = [](std::FILE* open) { std::fclose(open); };
    const std::unique_ptr<std::FILE, decltype(close)> closer(file, close);
    std::array<char, 4096> chunk;
    while (const std::size_t got = std::fread(chunk.data(), 1, chunk.size(), file))
      text.append(chunk.data(), got);
  }
  return text;
}

/// Removes from `text` all up to the first separator, and returns it.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view token = text.substr(0, text.find(separator));
  text.remove_prefix((std::min)(token.size() + 1, text.size()));
  return token;
}

/// The number that `text` starts with. 0 if there is none, as in the quotas "max" and "-1".
inline std::size_t parse_count(std::string_view text) {
  std::size_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

}  // namespace bitmill::detail
