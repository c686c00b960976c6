#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "bitmill/core/checked.hpp"
#include "support/pages.hpp"

namespace bitmill::support {

enum class Guard { after, before };

/// A copy of some bytes that touches a page which may not be read or written.
class GuardedBuffer {
 public:
  /// `gap` bytes lie between the copy and that page, to give it any alignment.
  GuardedBuffer(std::span<const std::byte> contents, Guard guard = Guard::after,
                std::size_t gap = 0) {
    const std::size_t page = pages::size();
    const std::size_t open = detail::round_up(contents.size() + gap, page);
    mapping_ = pages::reserve(open + 2 * page);
    pages::open(mapping_.subspan(page, open));
    bytes_ = mapping_.subspan(page + (guard == Guard::before ? gap : open - gap - contents.size()),
                              contents.size());
    std::copy(contents.begin(), contents.end(), bytes_.begin());
  }

  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer() { pages::release(mapping_); }

  std::span<std::byte> bytes() const { return bytes_; }
  float* floats() const { return reinterpret_cast<float*>(bytes_.data()); }

 private:
  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
};

}  // namespace bitmill::support
