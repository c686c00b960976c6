// Lists that allocate nothing.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>

namespace bitmill::detail {

/// Up to `Capacity` values. Unlike an array, it spends no time on the places that stay empty.
template <class T, std::size_t Capacity>
class ShortList {
 public:
  ShortList() {}  // leaves the union without a member
  ShortList(const ShortList& other) {
    for (const T& item : other) add(item);
  }
  ShortList& operator=(const ShortList& other) {
    if (this == &other) return *this;
    std::destroy_n(items_, std::exchange(size_, 0));
    for (const T& item : other) add(item);
    return *this;
  }
  ~ShortList() { std::destroy_n(items_, size_); }

  template <class... Arguments>
  T& add(Arguments&&... arguments) {
    return *std::construct_at(items_ + size_++, std::forward<Arguments>(arguments)...);
  }

  std::size_t size() const { return size_; }
  T* begin() { return items_; }
  T* end() { return items_ + size_; }
  const T* begin() const { return items_; }
  const T* end() const { return items_ + size_; }
  const T& operator[](std::size_t index) const { return items_[index]; }
  std::span<const T> span() const { return {items_, size_}; }

 private:
  union {
    T items_[Capacity];
  };
  std::size_t size_ = 0;
};

/// A parameter that takes a braced list, or anything that a span can be made of.
template <class T>
class ListOf : public std::span<const T> {
 public:
  ListOf(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  ListOf(const T* items, std::size_t count) : std::span<const T>(items, count) {}

  template <class Items>
  requires std::convertible_to<const Items&, std::span<const T>> ListOf(const Items& items)
      : std::span<const T>(items) {}
};

}  // namespace bitmill::detail
