// Replaces operator new with one that counts, and fails on demand. For one file of a program.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <new>

#include "bitmill/core/compiler.hpp"

namespace bitmill::support::heap {

inline std::atomic<long> allocations = 0;  ///< Those that failed too.
inline std::atomic<long> live_blocks = 0;
inline std::atomic<std::size_t> bytes_asked = 0;

/// The allocations numbered from the first of these up to the second fail.
inline std::atomic<long> first_failure = 0, end_of_failures = 0;

/// Not every system has aligned_alloc, so a block keeps what malloc gave just before itself.
BITMILL_NOINLINE inline void* take(std::size_t size, std::align_val_t alignment) noexcept {
  const long number = allocations++;
  bytes_asked += size;
  if (number >= first_failure && number < end_of_failures) return nullptr;

  const auto align = static_cast<std::size_t>(alignment);
  char* const whole = static_cast<char*>(std::malloc(size + align));
  if (whole == nullptr) return nullptr;
  void* const block = whole + align - reinterpret_cast<std::uintptr_t>(whole) % align;
  static_cast<void**>(block)[-1] = whole;
  ++live_blocks;
  return block;
}

BITMILL_NOINLINE inline void give_back(void* block) noexcept {
  if (block == nullptr) return;
  --live_blocks;
  std::free(static_cast<void**>(block)[-1]);
}

inline void* or_throw(void* block) {
  if (block != nullptr) return block;
#ifdef __cpp_exceptions
  throw std::bad_alloc();
#else
  std::abort();
#endif
}

inline constexpr std::align_val_t usual{__STDCPP_DEFAULT_NEW_ALIGNMENT__};

}  // namespace bitmill::support::heap

// Every form, since a sanitizer's own do not call one another.
// NOLINTBEGIN(misc-definitions-in-headers, bugprone-macro-parentheses)
#define BITMILL_WATCH(new_, delete_)                                                           \
  void* operator new_(std::size_t size, std::align_val_t to, const std::nothrow_t&) noexcept { \
    return bitmill::support::heap::take(size, to);                                             \
  }                                                                                            \
  void* operator new_(std::size_t size, std::align_val_t to) {                                 \
    return bitmill::support::heap::or_throw(operator new_(size, to, std::nothrow));            \
  }                                                                                            \
  void* operator new_(std::size_t size, const std::nothrow_t&) noexcept {                      \
    return operator new_(size, bitmill::support::heap::usual, std::nothrow);                   \
  }                                                                                            \
  void* operator new_(std::size_t size) {                                                      \
    return operator new_(size, bitmill::support::heap::usual);                                 \
  }                                                                                            \
  void operator delete_(void* block) noexcept { bitmill::support::heap::give_back(block); }    \
  void operator delete_(void* block, std::size_t) noexcept { operator delete_(block); }        \
  void operator delete_(void* block, std::align_val_t) noexcept { operator delete_(block); }   \
  void operator delete_(void* block, std::size_t, std::align_val_t) noexcept {                 \
    operator delete_(block);                                                                   \
  }

BITMILL_WATCH(new, delete)
BITMILL_WATCH(new[], delete[])
#undef BITMILL_WATCH
// NOLINTEND(misc-definitions-in-headers, bugprone-macro-parentheses)
