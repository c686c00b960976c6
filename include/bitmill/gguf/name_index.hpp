#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <utility>

#include "bitmill/core/array.hpp"

namespace bitmill::detail::gguf {

/// Finds items by their `Name` member. It sorts rather than hashes, so that no choice of names can
/// make it quadratic.
template <class T, std::string_view T::*Name>
class NameIndex {
 public:
  NameIndex() = default;

  /// The items must outlive the index.
  explicit NameIndex(Array<T*> items) : items_(std::move(items)) {
    std::sort(items_.begin(), items_.end(),
              [](const T* a, const T* b) { return a->*Name < b->*Name; });
  }

  /// In the order of their names.
  std::span<T* const> items() const { return items_.span(); }

  /// The item of that name, or null.
  T* find(std::string_view name) const {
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
  Array<T*> items_;
};

}  // namespace bitmill::detail::gguf
