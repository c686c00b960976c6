#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

#include "bitmill/core/checked.hpp"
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

/// A fixed number of plain values. A failed allocation is a Status.
template <class T>
class Array {
 public:
  Status allocate(std::size_t count, T value = {}) {
    count_ = 0;
    if (Status status = buffer_.reserve(checked_mul(count, sizeof(T)).value_or(SIZE_MAX));
        !status.ok())
      return status;
    count_ = count;
    std::uninitialized_fill_n(span().data(), count, value);
    return {};
  }

  std::span<T> span() const { return {reinterpret_cast<T*>(buffer_.data()), count_}; }
  T& operator[](std::size_t index) const { return span()[index]; }

 private:
  Buffer buffer_;
  std::size_t count_ = 0;
};

}  // namespace bitmill::detail
