#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <span>

#include "bitmill/core/checked.hpp"

namespace bitmill::support {

enum class Guard { after, before };

/// A copy of some bytes that touches a page which may not be read or written.
class GuardedBuffer {
 public:
  /// `gap` bytes lie between the copy and that page, to give it any alignment.
  GuardedBuffer(std::span<const std::byte> contents, Guard guard = Guard::after,
                std::size_t gap = 0) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t open = detail::round_up(contents.size() + gap, page);
    void* pages = mmap(nullptr, open + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) std::abort();
    mapping_ = {static_cast<std::byte*>(pages), open + 2 * page};
    if (mprotect(mapping_.data() + page, open, PROT_READ | PROT_WRITE) != 0) std::abort();
    bytes_ = mapping_.subspan(page + (guard == Guard::before ? gap : open - gap - contents.size()),
                              contents.size());
    std::memcpy(bytes_.data(), contents.data(), contents.size());
  }

  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { munmap(mapping_.data(), mapping_.size()); }

  std::span<std::byte> bytes() const { return bytes_; }
  float* floats() const { return reinterpret_cast<float*>(bytes_.data()); }

 private:
  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
};

}  // namespace bitmill::support
