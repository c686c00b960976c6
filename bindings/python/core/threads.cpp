#include "threads.hpp"

#include <atomic>
#include <cstdint>

namespace bitmill::python {
namespace {

/// The entry points of GNU's runtime, which LLVM's and Intel's have too. They come from the one
/// that PyTorch has loaded, so the module links to none.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  void (*barrier)();
  int (*thread)();
  int (*threads)();
};

OpenMp openmp{};
std::atomic<bool> may_use_openmp = false;
bool was_forked = false;

/// Never destroyed: a daemon thread may still be in a product when the process ends.
Pool* the_pool = new Pool;

/// A thread of the parent may have held the lock, and OpenMP's threads are gone for good.
void after_fork() {
  the_pool = new Pool{{}, the_pool->threads, {}};
  may_use_openmp = false;
  was_forked = true;
}

void use_openmp(std::uintptr_t parallel, std::uintptr_t barrier, std::uintptr_t thread,
                std::uintptr_t threads) {
  if (was_forked || may_use_openmp) return;
  openmp = {reinterpret_cast<decltype(openmp.parallel)>(parallel),
            reinterpret_cast<void (*)()>(barrier), reinterpret_cast<int (*)()>(thread),
            reinterpret_cast<int (*)()>(threads)};
  may_use_openmp = true;
}

void set_threads(unsigned threads) {
  Context context = must(Context::create({threads}));
  const std::lock_guard lock(pool().turn);
  pool().threads = threads;
  pool().context = std::move(context);
}

}  // namespace

Pool& pool() { return *the_pool; }

bool has_openmp() { return may_use_openmp; }

void run_on_openmp(unsigned threads, std::size_t workspace_bytes, const Phase& prepare,
                   const Phase& compute) {
  thread_local detail::Buffer kept;
  must(kept.reserve(workspace_bytes));
  const std::span<std::byte> workspace(kept.data(), workspace_bytes);
  if (threads == 1) {
    must(prepare(workspace, 0, 1));
    return must(compute(workspace, 0, 1));
  }
  Status status;  // whatever fails, fails on thread 0
  auto body = [&] {
    const auto thread = static_cast<unsigned>(openmp.thread()),
               count = static_cast<unsigned>(openmp.threads());
    Status own = prepare(workspace, thread, count);
    openmp.barrier();
    if (own.ok()) own = compute(workspace, thread, count);
    if (thread == 0) status = std::move(own);
  };
  openmp.parallel([](void* erased) { (*static_cast<decltype(body)*>(erased))(); }, &body, threads,
                  0);
  must(status);
}

void add_threads(nb::module_& module) {
  module.def("after_fork", after_fork);
  module.def("use_openmp", use_openmp);
  module.def("set_threads", set_threads, WithoutGil());
  module.def(
      "threads", [] { return with_context([](Context& context) { return context.threads(); }); },
      WithoutGil());
}

}  // namespace bitmill::python
