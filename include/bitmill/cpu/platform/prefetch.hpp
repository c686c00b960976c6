#pragma once

#include <cstddef>
#include <cstdint>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/compiler.hpp"

#if !BITMILL_GNU_DIALECT && BITMILL_X86_64
#include <xmmintrin.h>
#endif

namespace bitmill::detail {

/// L1 can await few lines at a time, and Zen 4 drops the prefetches for which it has no room. So
/// the kernels that consume memory fastest ask for L2.
enum class Cache { l1, l2 };

/// Asks for `Bytes` bytes to be brought into cache. The address is an integer because it may lie
/// past the end of a buffer: a prefetch is a hint, and cannot fault.
template <std::size_t Bytes, Cache Goal = Cache::l1>
BITMILL_INLINE void prefetch([[maybe_unused]] std::uintptr_t address) {
  BITMILL_UNROLL
  for (std::size_t at = 0; at < Bytes; at += cache_line) {
#if BITMILL_GNU_DIALECT
    __builtin_prefetch(reinterpret_cast<const void*>(address + at), 0, Goal == Cache::l1 ? 3 : 2);
#elif BITMILL_X86_64
    _mm_prefetch(reinterpret_cast<const char*>(address + at),
                 Goal == Cache::l1 ? _MM_HINT_T0 : _MM_HINT_T1);
#endif
  }
}

}  // namespace bitmill::detail
