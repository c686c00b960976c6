#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "bitmill/core/status.hpp"

namespace bitmill::fuzz {

/// Stops the fuzzer, which then saves the input that broke `promise`.
inline void require(bool kept, const char* promise, std::string_view detail = {}) {
  if (kept) return;
  std::fprintf(stderr, "broken: %s\n%.*s\n", promise, static_cast<int>(detail.size()),
               detail.empty() ? "" : detail.data());
  std::abort();
}

inline void check_message(const Status& status) {
  const std::string& message = status.message();
  require(status.ok() == message.empty(), "a failure has a message");
  require(std::ranges::all_of(message, [](char c) { return c >= ' ' && c <= '~'; }),
          "a message is printable");
  require(message.size() < 2000, "a message is short", message);
}

}  // namespace bitmill::fuzz
