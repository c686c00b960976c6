// What the pool needs from the platform.
#pragma once

#include <cfenv>
#include <initializer_list>

#include "bitmill/core/compiler.hpp"
#include "bitmill/core/windows.hpp"

#if defined(_WIN32)
#include <process.h>

#include <cerrno>
#else
#include <pthread.h>
#include <signal.h>
#endif
#if BITMILL_X86_64
#include <emmintrin.h>
#endif

namespace bitmill::detail {

/// A thread whose failure to start is a value, which std::thread's is not. Joins when destroyed.
class NativeThread {
 public:
  NativeThread() = default;
  NativeThread(const NativeThread&) = delete;
  NativeThread& operator=(const NativeThread&) = delete;

  /// For the child of a fork, where the thread does not exist and must not be joined.
  void forget() { started_ = false; }

#if defined(_WIN32)
  ~NativeThread() {
    if (!started_) return;
    WaitForSingleObject(handle_, INFINITE);
    CloseHandle(handle_);
  }

  /// Calls `task.run()` on a new thread. Returns 0, or an errno value.
  template <class Task>
  int start(Task& task) {
    handle_ = reinterpret_cast<HANDLE>(_beginthreadex(nullptr, 0, &enter<Task>, &task, 0, nullptr));
    started_ = handle_ != nullptr;
    return started_ ? 0 : errno;
  }

 private:
  template <class Task>
  static unsigned __stdcall enter(void* task) {
    static_cast<Task*>(task)->run();
    return 0;
  }

  HANDLE handle_ = nullptr;
#else
  ~NativeThread() {
    if (started_) pthread_join(handle_, nullptr);
  }

  /// Calls `task.run()` on a new thread. Returns 0, or an errno value.
  template <class Task>
  int start(Task& task) {
    // A thread inherits its creator's mask. Setting its own would leave a gap for a signal.
    const sigset_t blocked = signals_for_the_program();
    sigset_t callers;
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    const int failure = pthread_create(&handle_, nullptr, &enter<Task>, &task);
    pthread_sigmask(SIG_SETMASK, &callers, nullptr);
    started_ = failure == 0;
    return failure;
  }

 private:
  /// All but those that a thread brings on itself. Blocked, a fault would bypass the program's
  /// crash handler, and a profiler would charge the thread's time to another.
  static sigset_t signals_for_the_program() {
    sigset_t signals;
    sigfillset(&signals);
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGPROF})
      sigdelset(&signals, own);
    return signals;
  }

  template <class Task>
  static void* enter(void* task) {
    static_cast<Task*>(task)->run();
    return nullptr;
  }

  pthread_t handle_{};
#endif
  bool started_ = false;
};

/// A thread's rounding and flush-to-zero modes. Workers adopt the caller's, or a result would
/// depend on which thread computed it.
class FloatMode {
 public:
#if BITMILL_X86_64
  FloatMode() : state_(_mm_getcsr()) {}
  void adopt() const {
#ifdef __MINGW32__
    std::fesetround(rounding_);
#endif
    _mm_setcsr(state_);
  }

 private:
  unsigned state_;
#ifdef __MINGW32__
  int rounding_ = std::fegetround();  // its lrint runs on the x87, which has a mode of its own
#endif
#else
  FloatMode() { std::fegetenv(&state_); }
  void adopt() const { std::fesetenv(&state_); }

 private:
  std::fenv_t state_;
#endif
};

/// Tells the core that this thread is only waiting.
inline void relax() {
#if BITMILL_X86_64
  _mm_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

}  // namespace bitmill::detail
