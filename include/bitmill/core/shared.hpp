// Shared ownership. It stands in for std::shared_ptr, which can only throw when memory runs out.
#pragma once

#include <atomic>
#include <cstddef>
#include <new>
#include <span>
#include <utility>

#include "bitmill/core/status.hpp"

namespace bitmill::detail {

/// Keeps an object of any type alive, or none. The last copy to go destroys the object, on whatever
/// thread that happens. Copying allocates nothing.
class Owner {
 public:
  Owner() = default;
  Owner(const Owner& other) : count_(other.count_) {
    if (count_) count_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  Owner(Owner&& other) noexcept : count_(std::exchange(other.count_, nullptr)) {}
  Owner& operator=(Owner other) noexcept {
    std::swap(count_, other.count_);
    return *this;
  }
  ~Owner() {
    if (count_ && count_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1)
      count_->destroy(count_);
  }

 private:
  template <class T>
  friend class Shared;

  struct Count {
    std::atomic<std::size_t> owners;
    void (*destroy)(Count*);
  };

  Count* count_ = nullptr;
};

/// An Owner that knows its object to be a T. One that was moved from is null.
template <class T>
class Shared {
 public:
  /// A value-initialized T.
  static Result<Shared> create() {
    Shared shared;
    shared.owner_.count_ = new (std::nothrow) Block{{1, destroy}, T()};
    if (shared) return shared;
    return error(StatusCode::resource_exhausted, "cannot allocate ", sizeof(Block), " bytes");
  }

  explicit operator bool() const { return owner_.count_ != nullptr; }
  T& operator*() const { return static_cast<Block*>(owner_.count_)->value; }
  T* operator->() const { return &**this; }
  const Owner& owner() const { return owner_; }

 private:
  struct Block : Owner::Count {
    T value;
  };

  // Inlined, it would look to g++ like a use after free by the other owners.
  BITMILL_NOINLINE static void destroy(Owner::Count* count) { delete static_cast<Block*>(count); }

  Owner owner_;
};

/// A span that keeps its elements alive, so that it may come from a temporary.
template <class T>
class SharedSpan : public std::span<T> {
 public:
  SharedSpan(std::span<T> elements, Owner owner = {})
      : std::span<T>(elements), owner_(std::move(owner)) {}

 private:
  Owner owner_;
};

}  // namespace bitmill::detail

// As for a plain span, algorithms may return iterators into a temporary one.
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<bitmill::detail::SharedSpan<T>> = true;
