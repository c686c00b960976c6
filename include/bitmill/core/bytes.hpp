// Reading and writing at any alignment.
#pragma once

#include <cstring>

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

}  // namespace bitmill::detail
