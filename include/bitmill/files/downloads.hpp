// What a download that went wrong leaves in place of a model's file.
#pragma once

#include <algorithm>
#include <string_view>

#include "bitmill/files/messages.hpp"

namespace bitmill::detail {

inline bool looks_like_html(std::string_view start) {
  const auto contains = [start](std::string_view lowercase) {
    const auto same = [](char c, char lower) { return c == lower || c + ('a' - 'A') == lower; };
    return std::search(start.begin(), start.end(), lowercase.begin(), lowercase.end(), same) !=
           start.end();
  };
  return contains("<!doctype html") || contains("<html");
}

/// For a file that is not what it should be.
inline Status check_download(Bytes file) {
  const std::string_view start = as_text(file).substr(0, 512);
  if (start.starts_with("version https://git-lfs"))
    return invalid_file("this is a Git LFS pointer, not the model; fetch it with 'git lfs pull'");
  if (looks_like_html(start))
    return invalid_file("this is an HTML page; the download saved a web page, not the model");
  if (start.find_first_not_of('\0') == std::string_view::npos)
    return invalid_file("the file starts with zeros, as an unfinished download does");
  return {};
}

}  // namespace bitmill::detail
