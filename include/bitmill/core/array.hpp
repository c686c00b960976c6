#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

#include "bitmill/core/status.hpp"

namespace bitmill::detail {

/// An array that reports a failed allocation, where std::vector would throw or abort. Its elements
/// keep their addresses when it is moved, and one that was moved from is empty.
template <class T>
class Array {
 public:
  /// Replaces the contents with `size` value-initialized elements.
  Status allocate(std::size_t size) {
    items_.reset(size <= PTRDIFF_MAX / element_bytes ? new (std::nothrow) T[size]() : nullptr);
    size_ = size;
    if (items_) return {};
    return error(StatusCode::resource_exhausted, "cannot allocate ", size, " x ", element_bytes,
                 " bytes");
  }

  std::size_t size() const { return items_ ? size_ : 0; }
  T* begin() { return items_.get(); }
  T* end() { return begin() + size(); }
  const T* begin() const { return items_.get(); }
  const T* end() const { return begin() + size(); }
  std::span<T> span() { return {begin(), size()}; }
  std::span<const T> span() const { return {begin(), size()}; }
  T& operator[](std::size_t i) { return items_[i]; }
  const T& operator[](std::size_t i) const { return items_[i]; }

 private:
  static constexpr std::size_t element_bytes = sizeof(T[1]);

  std::unique_ptr<T[]> items_;
  std::size_t size_ = 0;
};

}  // namespace bitmill::detail
