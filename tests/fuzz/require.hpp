#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace bitmill::fuzz {

/// Stops the fuzzer, which then saves the input that broke `promise`.
inline void require(bool kept, const char* promise, std::string_view detail = {}) {
  if (kept) return;
  std::fprintf(stderr, "broken: %s\n%.*s\n", promise, static_cast<int>(detail.size()),
               detail.empty() ? "" : detail.data());
  std::abort();
}

}  // namespace bitmill::fuzz
