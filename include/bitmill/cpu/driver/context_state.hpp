// What a Context holds, and how it comes by it.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "bitmill/core/buffer.hpp"
#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/platform/cpu_count.hpp"
#include "bitmill/cpu/platform/thread_pool.hpp"
#include "bitmill/cpu/tuning/families.hpp"

namespace bitmill {
namespace detail {

struct ContextState {
  ThreadPool pool;
  Buffer scratch;
  Buffer staging;  ///< Of matrices that eigen.hpp must reorder.
  Isa isa = Isa::portable;
  Tuning tuning = host_tuning();
  std::atomic<unsigned> busy_in = 0;  ///< The generation of the process that is using it, or 0.

  void release_buffers() {
    for (Buffer* buffer : {&scratch, &staging}) *buffer = Buffer();
  }
};

/// Returns `run()`, unless another thread is using the context.
template <class Run>
Status with_sole_use(ContextState& state, const Run& run) {
  const unsigned generation = state.pool.generation();
  const unsigned user = state.busy_in.exchange(generation, std::memory_order_acquire);
  if (user == generation) {
    return invalid_argument(
        "the context is running another product; give each calling thread its own");
  }
  // A product that a fork cut off never ends in this process, and may have been growing a buffer.
  if (user != 0) state.release_buffers();
  Status status = run();
  state.busy_in.store(0, std::memory_order_release);
  return status;
}

/// `variable` is the value of BITMILL_ISA, which only stands in for Isa::best.
inline Result<Isa> resolve_isa(Isa asked, std::string_view variable,
                               std::span<const Isa> supported) {
  if (supported.empty())
    return error(StatusCode::unsupported, "this machine runs none of the build's BITMILL_ISAS");
  const bool from_variable = asked == Isa::best && !variable.empty();
  const std::string_view wanted = from_variable ? variable : name(asked);
  if (wanted == name(Isa::best)) return supported.back();

  for (const Isa isa : supported) {
    if (name(isa) == wanted) return isa;
  }

  std::string choices;
  for (const Isa isa : supported) choices.append(choices.empty() ? "" : ", ").append(name(isa));
  const bool exists = std::any_of(isa_table.begin(), isa_table.end(),
                                  [&](const IsaInfo& info) { return info.name == wanted; });
  return error(exists ? StatusCode::unsupported : StatusCode::invalid_argument,
               from_variable ? "BITMILL_ISA" : "ContextOptions::isa", " asks for \"", wanted,
               "\", but this build on this machine runs only: ", choices);
}

inline Result<Isa> resolve_isa(Isa asked) {
  BITMILL_STANDARD_C_BEGIN
  const char* variable = asked == Isa::best ? std::getenv("BITMILL_ISA") : nullptr;
  BITMILL_STANDARD_C_END
  return resolve_isa(asked, variable ? variable : "", supported_isas());
}

inline Result<std::size_t> count_threads(const ContextOptions& options) {
  const std::size_t named = options.cpus.size();
  if (named != 0 && options.threads > 1 && options.threads != named)
    return invalid_argument("asked for ", options.threads, " threads, but named ", named, " CPUs");
  const std::size_t asked = named != 0 ? named : options.threads;
  if (asked > max_threads)
    return invalid_argument("asked for ", asked, " threads; the limit is ", max_threads);
  return asked != 0 ? asked : (std::min<std::size_t>)(usable_cores(), max_threads);
}

}  // namespace detail

#if BITMILL_DEFINES

void detail::EndContext::operator()(ContextState* state) const { delete state; }

Result<Context> Context::create(ContextOptions options) {
  using namespace detail;
  return or_out_of_memory([&]() -> Result<Context> {
    const auto isa = resolve_isa(options.isa);
    if (!isa.ok()) return isa.status();
    const auto threads = count_threads(options);
    if (!threads.ok()) return threads.status();

    Context context;
    context.state_.reset(new (std::nothrow) ContextState);
    if (!context.state_) return error(StatusCode::resource_exhausted, "no memory for a context");
    context.state_->isa = *isa;
    if (Status started = context.state_->pool.start(*threads, options.cpus); !started.ok())
      return started;
    return {std::move(context)};
  });
}

Isa Context::isa() const { return state_ ? state_->isa : Isa::best; }

unsigned Context::threads() const {
  return state_ ? static_cast<unsigned>(state_->pool.threads()) : 0;
}

std::size_t Context::scratch_bytes() const {
  return state_ ? state_->scratch.size() + state_->staging.size() : 0;
}

Status Context::run_loop(std::size_t count, const void* body, LoopBody* call) {
  if (!state_) return detail::checked_state(*this).status();
  return detail::with_sole_use(*state_, [&] {
    state_->pool.for_ranges(count, [&](std::size_t begin, std::size_t end, std::size_t thread) {
      call(body, begin, end, static_cast<unsigned>(thread));
    });
    return Status();
  });
}

Status Context::release_scratch() {
  if (!state_) return {};
  return detail::with_sole_use(*state_, [this] {
    state_->release_buffers();
    return Status();
  });
}

#endif

}  // namespace bitmill
