// Whether a task's workspace is ready to compute. Each thread signs in when it has prepared its
// share, and the first thread to compute calls the roll.
//
//   | Header | a signature for each thread |
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/checked.hpp"

namespace bitmill::detail {

/// A view of the start of a workspace, which may hold anything until it is prepared.
class RollCall {
 public:
  static std::size_t bytes(unsigned threads) {
    return round_up(sizeof(Header) + threads * sizeof(Signature), cache_line);
  }

  /// `fingerprint` tells the task from others that use the same workspace.
  RollCall(std::byte* memory, std::uint64_t fingerprint)
      : memory_(memory), fingerprint_(fingerprint) {}

  void sign_in(unsigned thread, unsigned threads) const {
    if (thread == 0) new (memory_) Header{fingerprint_, threads, 0, not_called};
    new (signatures() + thread) Signature(fingerprint_ + threads);
  }

  /// How many threads have prepared this run, for a caller that was admitted.
  unsigned preparers() const { return header().preparers; }

  /// Lets in `threads` callers after all have signed in, and no more until they have again.
  Status admit(unsigned threads) const {
    Header& header = this->header();
    if (header.fingerprint != fingerprint_)
      return invalid_argument("this task has not prepared the workspace: call prepare first");
    if (header.admitted++ >= threads)
      return invalid_argument("the task has run since it was prepared: call prepare again");
    if (header.first_absent == not_called) call(header);
    const unsigned absent = header.first_absent;
    if (absent == header.preparers) return {};
    return invalid_argument("thread ", absent, " of ", header.preparers, " has not called prepare");
  }

 private:
  using Signature = std::atomic<std::uint64_t>;

  static constexpr unsigned not_called = ~0U;

  struct Header {
    std::uint64_t fingerprint;
    unsigned preparers;
    std::atomic<unsigned> admitted;
    std::atomic<unsigned> first_absent;  ///< `preparers` where none is.
  };

  /// Several threads may call the roll at once. The first to finish decides for all, and only then
  /// erases the signatures, so that they do not count for the next run.
  void call(Header& header) const {
    unsigned present = 0;
    while (present < header.preparers && signatures()[present] == fingerprint_ + header.preparers)
      ++present;
    unsigned expected = not_called;
    if (!header.first_absent.compare_exchange_strong(expected, present)) return;
    for (unsigned thread = 0; thread < header.preparers; ++thread)
      signatures()[thread].store(0, std::memory_order_release);
  }

  Header& header() const { return *std::launder(reinterpret_cast<Header*>(memory_)); }
  Signature* signatures() const { return reinterpret_cast<Signature*>(memory_ + sizeof(Header)); }

  std::byte* memory_;
  std::uint64_t fingerprint_;
};

}  // namespace bitmill::detail
