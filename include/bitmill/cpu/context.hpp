#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <span>

#include "bitmill/core/linkage.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/cpu/isa.hpp"

namespace bitmill {

inline constexpr unsigned max_threads = 4096;

struct ContextOptions {
  unsigned threads = 1;  ///< The caller's included. 0: one for each physical core at hand.
  Isa isa = Isa::best;
  /// On Linux, makes one thread for each of these CPUs and pins it there. The first CPU is left to
  /// the calling thread, which bitmill never moves.
  std::span<const unsigned> cpus{};
};

namespace detail {

struct ContextAccess;
struct ContextState;

struct EndContext {
  BITMILL_ENTRY void operator()(ContextState* state) const;
};

}  // namespace detail

/// The threads and scratch memory that products run on. A context serves one product at a time;
/// any number of contexts may share the same weights. A context works in the child of a fork too.
class Context {
 public:
  BITMILL_ENTRY static Result<Context> create(ContextOptions options = {});

  /// The instruction set in use. Like the next two, it has its zero value after a move.
  BITMILL_ENTRY Isa isa() const;
  BITMILL_ENTRY unsigned threads() const;
  BITMILL_ENTRY std::size_t scratch_bytes() const;

  /// Frees the scratch memory, which the next product allocates anew. It is refused while another
  /// thread runs a product on this context.
  BITMILL_ENTRY Status release_scratch();

  /// Calls `body(begin, end, thread)` on the context's threads, for ranges that cover 0 to `count`
  /// once, and returns when all are done. The caller is thread 0. The body must not throw, and the
  /// context refuses any other call meanwhile.
  template <std::invocable<std::size_t, std::size_t, unsigned> Body>
  Status parallel_for(std::size_t count, Body body) {
    return run_loop(
        count, &body,
        [](const void* erased, std::size_t begin, std::size_t end, unsigned thread) noexcept {
          (*static_cast<const Body*>(erased))(begin, end, thread);
        });
  }

 private:
  friend struct detail::ContextAccess;

  using LoopBody = void(const void* body, std::size_t begin, std::size_t end, unsigned thread);

  Context() = default;

  BITMILL_ENTRY Status run_loop(std::size_t count, const void* body, LoopBody* call);

  std::unique_ptr<detail::ContextState, detail::EndContext> state_;
};

namespace detail {

struct ContextAccess {
  /// Null for a context that was moved from.
  static ContextState* state(const Context& context) { return context.state_.get(); }
};

inline Result<ContextState*> checked_state(const Context& context) {
  if (ContextState* state = ContextAccess::state(context)) return state;
  return invalid_argument("the context was moved from");
}

}  // namespace detail
}  // namespace bitmill

#if BITMILL_DEFINES
#include "bitmill/cpu/driver/context_state.hpp"
#endif
