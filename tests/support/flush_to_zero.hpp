#pragma once

#include "bitmill/cpu/platform/native_thread.hpp"

namespace bitmill::support {

/// While it lives, this thread treats subnormal floats as zero, on x86-64 and AArch64.
class FlushToZero {
 public:
  FlushToZero() {
#if BITMILL_X86_64
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    unsigned long control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | (1UL << 24)));
#endif
  }

  FlushToZero(const FlushToZero&) = delete;
  FlushToZero& operator=(const FlushToZero&) = delete;
  ~FlushToZero() { before_.adopt(); }

 private:
  detail::FloatMode before_;
};

}  // namespace bitmill::support
