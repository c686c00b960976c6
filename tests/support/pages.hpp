// Whole pages of memory from the operating system. A failure ends the test program.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <span>

#include "bitmill/core/windows.hpp"

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace bitmill::support::pages {

// What reserve gives may be neither read nor written until it is opened.
#ifdef _WIN32

inline std::size_t size() {
  SYSTEM_INFO system;
  GetSystemInfo(&system);
  return system.dwPageSize;
}

inline std::span<std::byte> reserve(std::size_t bytes) {
  void* start = VirtualAlloc(nullptr, bytes, MEM_RESERVE, PAGE_NOACCESS);
  if (start == nullptr) std::abort();
  return {static_cast<std::byte*>(start), bytes};
}

inline void open(std::span<std::byte> part) {
  if (part.empty()) return;
  if (VirtualAlloc(part.data(), part.size(), MEM_COMMIT, PAGE_READWRITE) == nullptr) std::abort();
}

inline void release(std::span<std::byte> all) { VirtualFree(all.data(), 0, MEM_RELEASE); }

#else

inline std::size_t size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

inline std::span<std::byte> reserve(std::size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) std::abort();
  return {static_cast<std::byte*>(start), bytes};
}

inline void open(std::span<std::byte> part) {
  if (mprotect(part.data(), part.size(), PROT_READ | PROT_WRITE) != 0) std::abort();
}

inline void release(std::span<std::byte> all) { munmap(all.data(), all.size()); }

#endif

}  // namespace bitmill::support::pages
