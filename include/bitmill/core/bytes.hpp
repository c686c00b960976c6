// Reading and writing at any alignment.
#pragma once

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "bitmill/core/compiler.hpp"

namespace bitmill::detail {

template <class T>
BITMILL_INLINE T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
BITMILL_INLINE void write(void* to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

/// `bytes` bytes on. With a variable position, g++ 12 makes far better code of this than of an
/// index that it must first divide.
template <class T>
BITMILL_INLINE T* skip_bytes(T* pointer, std::size_t bytes) {
  using Byte = std::conditional_t<std::is_const_v<T>, const std::byte, std::byte>;
  return reinterpret_cast<T*>(reinterpret_cast<Byte*>(pointer) + bytes);
}

}  // namespace bitmill::detail
