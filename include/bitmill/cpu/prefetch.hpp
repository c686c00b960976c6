#pragma once

#include <cstddef>
#include <cstdint>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/compiler.hpp"

#if !defined(__GNUC__) && BITMILL_X86_64
#include <xmmintrin.h>
#endif

namespace bitmill::detail {

/// Asks for `Bytes` bytes to be brought into cache. The address is an integer because it may lie
/// past the end of a buffer: a prefetch is a hint, and cannot fault.
template <std::size_t Bytes>
BITMILL_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) {
  BITMILL_UNROLL
  for (std::size_t at = 0; at < Bytes; at += cache_line) {
#if defined(__GNUC__)
    __builtin_prefetch(reinterpret_cast<const void*>(address + at));
#elif BITMILL_X86_64
    _mm_prefetch(reinterpret_cast<const char*>(address + at), _MM_HINT_T0);
#endif
  }
}

}  // namespace bitmill::detail
