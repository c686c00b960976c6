// Errors as values: the library throws nothing, prints nothing and never aborts on bad input.
// Only Result::value() and Status::require() end a program, which cannot go on where they fail.
#pragma once

#include <concepts>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <new>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "bitmill/core/compiler.hpp"

namespace bitmill {

enum class StatusCode {
  ok,
  invalid_argument,    ///< The call's arguments contradict each other or a stated limit.
  unsupported,         ///< A valid request that this build or this CPU cannot serve.
  not_found,           ///< No such file, tensor or key.
  io_error,            ///< The operating system refused to read a file.
  invalid_file,        ///< The file is damaged, or is not what it was opened as.
  resource_exhausted,  ///< Memory or a thread could not be had.
  device_error,        ///< CUDA refused a call, or a kernel failed.
};

namespace detail {

[[noreturn]] BITMILL_NOINLINE inline void abort_with(const std::string& message) {
  std::fprintf(stderr, "bitmill: a call that had to succeed has failed: %s\n", message.c_str());
  std::fflush(stderr);
  std::abort();
}

}  // namespace detail

/// Success, or a code with a message that names the cause and the numbers.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == StatusCode::ok; }
  StatusCode code() const { return code_; }
  const std::string& message() const& { return message_; }
  std::string message() && { return std::move(message_); }

  /// Unless it is ok(), prints the message and aborts, like Result::value().
  void require() const {
    if (!ok()) detail::abort_with(message_);
  }

 private:
  StatusCode code_ = StatusCode::ok;
  std::string message_;
};

namespace detail {

/// Whether the members of a T return views that end with it.
template <class T>
inline constexpr bool lends_views = false;

}  // namespace detail

/// A value, or the Status that says why there is none. Unless it is ok(), `value()`, `*` and `->`
/// print that message and abort.
///
/// A temporary gives its contents by value, so that a reference bound to them stays valid.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {
    if (status_.ok()) status_ = {StatusCode::invalid_argument, "a Result was given no value"};
  }

  bool ok() const { return value_.has_value(); }
  const Status& status() const& { return status_; }
  Status status() && { return std::move(status_); }

  T& value() & {
    require_value();
    return *value_;
  }
  const T& value() const& {
    require_value();
    return *value_;
  }
  T value() && { return std::move(value()); }

  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(value()); }
  T* operator->() & { return &value(); }
  const T* operator->() const& { return &value(); }
  T* operator->() && requires(!detail::lends_views<T>) { return &value(); }
  /// Through a pointer, T could not tell that it is a temporary. Keep the Result in a variable.
  const T* operator->() const&& requires(detail::lends_views<T>) = delete;

 private:
  void require_value() const {
    if (!ok()) detail::abort_with(status_.message());
  }

  Status status_;
  std::optional<T> value_;
};

namespace detail {

/// Returns `run()`, a Status or a Result. Buffers report a lack of memory themselves; this reports
/// it for strings and paths, which can only throw.
template <class Run>
auto or_out_of_memory(const Run& run) -> decltype(run()) {
#ifdef __cpp_exceptions
  try {
    return run();
  } catch (const std::bad_alloc&) {
    return Status(StatusCode::resource_exhausted, "no memory");  // too short to be allocated
  }
#else
  return run();
#endif
}

/// A string or an integer on its way into a message.
class MessagePart {
 public:
  template <std::convertible_to<std::string_view> Text>
  MessagePart(const Text& text) : text_(text) {}

  template <std::integral Number>
  MessagePart(Number number)
      : is_number_(true),
        is_negative_(std::cmp_less(number, 0)),
        bits_(static_cast<std::uint64_t>(number)) {}

  void append_to(std::string& message) const {
    if (is_negative_) message += '-';
    if (is_number_) message += std::to_string(is_negative_ ? 0 - bits_ : bits_);
    message += text_;
  }

 private:
  std::string_view text_;
  bool is_number_ = false;
  bool is_negative_ = false;
  std::uint64_t bits_ = 0;
};

/// Out of line, so that the many checks stay small and quick to compile.
BITMILL_NOINLINE inline Status join_error(StatusCode code,
                                          std::initializer_list<MessagePart> parts) {
  return or_out_of_memory([&] {
    std::string message;
    for (const MessagePart& part : parts) part.append_to(message);
    return Status(code, std::move(message));
  });
}

/// A failure whose message is the given strings and integers, joined.
template <class... Parts>
Status error(StatusCode code, const Parts&... parts) {
  return join_error(code, {parts...});
}

template <class... Parts>
Status invalid_argument(const Parts&... parts) {
  return error(StatusCode::invalid_argument, parts...);
}

}  // namespace detail
}  // namespace bitmill
