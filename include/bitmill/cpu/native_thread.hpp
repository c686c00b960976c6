// What the pool needs from the platform.
#pragma once

#include <cfenv>

#include "bitmill/core/compiler.hpp"
#include "bitmill/core/windows.hpp"

#if defined(_WIN32)
#include <process.h>

#include <cerrno>
#else
#include <pthread.h>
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
    const int failure = pthread_create(&handle_, nullptr, &enter<Task>, &task);
    started_ = failure == 0;
    return failure;
  }

 private:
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
