#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

#include "bitmill/core/status.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace bitmill::detail {

inline constexpr std::size_t cache_line = 64;

inline constexpr std::size_t huge_page = std::size_t{2} << 20;

/// Cache-line-aligned bytes that only grow. A failed allocation is a Status.
///
/// On Linux a large buffer asks for huge pages. Streams of weights then miss the TLB far less,
/// which matters most in a virtual machine.
class Buffer {
 public:
  /// Makes room for `size` bytes. Growing drops the contents.
  Status reserve(std::size_t size) {
    if (bytes_ && size <= size_) return {};
    bytes_.reset();
    const std::align_val_t alignment{size < huge_page ? cache_line : huge_page};
    // Some allocators round the size up to the alignment without checking for overflow.
    if (size <= PTRDIFF_MAX)
      bytes_ = {static_cast<std::byte*>(::operator new(size, alignment, std::nothrow)),
                {alignment}};
    if (!bytes_) return error(StatusCode::resource_exhausted, "cannot allocate ", size, " bytes");
    size_ = size;
#ifdef MADV_HUGEPAGE
    if (size >= huge_page)
      madvise(bytes_.get(), size / huge_page * huge_page, MADV_HUGEPAGE);  // a hint
#endif
    return {};
  }

  std::byte* data() const { return bytes_.get(); }
  std::size_t size() const { return bytes_ ? size_ : 0; }

 private:
  struct Release {
    std::align_val_t alignment;
    void operator()(std::byte* bytes) const { ::operator delete(bytes, alignment); }
  };

  std::unique_ptr<std::byte, Release> bytes_;
  std::size_t size_ = 0;
};

}  // namespace bitmill::detail
