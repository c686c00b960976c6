#pragma once

#include <cstddef>

#include "support/sanitizers.hpp"

// The sanitizers map memory of their own as they go, and die if they cannot.
#if defined(__linux__) && !defined(BITMILL_UNDER_ASAN) && !defined(BITMILL_UNDER_TSAN)
#define BITMILL_CAN_CAP
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#endif

namespace bitmill::support {

/// While it lives, the process can map 256 MB more and no further. Skip the test unless it holds.
class AddressSpaceCap {
 public:
  static constexpr std::size_t bytes = std::size_t{256} << 20;

  bool holds() const { return holds_; }

#ifdef BITMILL_CAN_CAP
  AddressSpaceCap() {
    std::size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    getrlimit(RLIMIT_AS, &before_);
    const rlimit capped{pages * static_cast<std::size_t>(getpagesize()) + bytes, before_.rlim_max};
    if (pages == 0 || setrlimit(RLIMIT_AS, &capped) != 0) return;

    // Emulators accept the limit and ignore it.
    void* const probe = mmap(nullptr, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    holds_ = probe == MAP_FAILED;
    if (!holds_) munmap(probe, 2 * bytes);
  }
  ~AddressSpaceCap() { setrlimit(RLIMIT_AS, &before_); }
  AddressSpaceCap(const AddressSpaceCap&) = delete;
  AddressSpaceCap& operator=(const AddressSpaceCap&) = delete;
#endif

 private:
#ifdef BITMILL_CAN_CAP
  rlimit before_{};
#endif
  bool holds_ = false;
};

}  // namespace bitmill::support
