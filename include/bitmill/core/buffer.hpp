#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "bitmill/core/status.hpp"

namespace bitmill::detail {

inline constexpr std::size_t cache_line = 64;

/// Cache-line-aligned bytes that only grow. A failed allocation is a Status.
class Buffer {
 public:
  /// Makes room for `size` bytes. Growing drops the contents.
  Status reserve(std::size_t size) {
    if (bytes_ && size <= size_) return {};
    bytes_.reset();
    // Some allocators round the size up to the alignment without checking for overflow.
    if (size <= PTRDIFF_MAX)
      bytes_.reset(static_cast<std::byte*>(::operator new(size, alignment, std::nothrow)));
    if (!bytes_) return error(StatusCode::resource_exhausted, "cannot allocate ", size, " bytes");
    size_ = size;
    return {};
  }

  std::byte* data() const { return bytes_.get(); }
  std::size_t size() const { return bytes_ ? size_ : 0; }

 private:
  static constexpr std::align_val_t alignment{cache_line};

  struct Release {
    void operator()(std::byte* bytes) const { ::operator delete(bytes, alignment); }
  };

  std::unique_ptr<std::byte, Release> bytes_;
  std::size_t size_ = 0;
};

}  // namespace bitmill::detail
