// Storage whose size a file dictates, and look-up by name in it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <new>
#include <string_view>
#include <utility>

#include "bitmill/core/status.hpp"

namespace bitmill::detail::gguf {

/// An array that reports a failed allocation, where std::vector would throw or abort. Its elements
/// keep their addresses when it is moved, and a table that was moved from is empty.
template <class T>
class Table {
 public:
  /// Replaces the contents with `size` value-initialized elements.
  Status allocate(std::size_t size) {
    items_.reset(new (std::nothrow) T[size]());
    size_ = size;
    if (items_) return {};
    return error(StatusCode::resource_exhausted, "out of memory for ", size, " header entries");
  }

  std::size_t size() const { return items_ ? size_ : 0; }
  T* begin() { return items_.get(); }
  T* end() { return begin() + size(); }
  const T* begin() const { return items_.get(); }
  const T* end() const { return begin() + size(); }
  T& operator[](std::size_t i) { return items_[i]; }
  const T& operator[](std::size_t i) const { return items_[i]; }

 private:
  std::unique_ptr<T[]> items_;
  std::size_t size_ = 0;
};

/// Finds items by their `Name` member. It sorts rather than hashes, so that no choice of names can
/// make it quadratic.
template <class T, std::string_view T::*Name>
class NameIndex {
 public:
  NameIndex() = default;

  /// The items must outlive the index.
  explicit NameIndex(Table<const T*> items) : items_(std::move(items)) {
    std::sort(items_.begin(), items_.end(),
              [](const T* a, const T* b) { return a->*Name < b->*Name; });
  }

  /// The item of that name, or null.
  const T* find(std::string_view name) const {
    const auto found =
        std::lower_bound(items_.begin(), items_.end(), name,
                         [](const T* item, std::string_view bound) { return item->*Name < bound; });
    return found != items_.end() && (*found)->*Name == name ? *found : nullptr;
  }

  /// An item that shares its name with another, or null.
  const T* duplicate() const {
    const auto found = std::adjacent_find(
        items_.begin(), items_.end(), [](const T* a, const T* b) { return a->*Name == b->*Name; });
    return found != items_.end() ? *found : nullptr;
  }

 private:
  Table<const T*> items_;
};

}  // namespace bitmill::detail::gguf
