// Errors as values: the library throws nothing, prints nothing and never aborts on bad input.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace bitmill {

enum class StatusCode {
  ok,
  invalid_argument,    ///< The call's arguments contradict each other or a stated limit.
  unsupported,         ///< A valid request that this build or this CPU cannot serve.
  not_found,           ///< No such file, tensor or key.
  io_error,            ///< The operating system refused to read a file.
  invalid_file,        ///< The file is damaged, or is not what it was opened as.
  resource_exhausted,  ///< Memory or a thread could not be had.
};

/// Success, or a code with a message that names the cause and the numbers.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(StatusCode code, std::string message) : code_(code), message_(std::move(message)) {}

  bool ok() const { return code_ == StatusCode::ok; }
  StatusCode code() const { return code_; }
  const std::string& message() const { return message_; }

 private:
  StatusCode code_ = StatusCode::ok;
  std::string message_;
};

/// A value, or the Status that says why there is none. Dereference it only when ok().
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Status failure) : status_(std::move(failure)) {
    if (status_.ok()) status_ = {StatusCode::invalid_argument, "a Result was given no value"};
  }

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }

  T& operator*() & { return *value_; }
  const T& operator*() const& { return *value_; }
  T&& operator*() && { return *std::move(value_); }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  Status status_;
  std::optional<T> value_;
};

namespace detail {

inline void append(std::string& text, std::string_view part) { text += part; }

template <std::integral Number>
void append(std::string& text, Number part) {
  text += std::to_string(part);
}

/// A failure whose message is the given strings and integers, joined.
template <class... Parts>
Status error(StatusCode code, const Parts&... parts) {
  std::string message;
  (append(message, parts), ...);
  return {code, std::move(message)};
}

template <class... Parts>
Status invalid_argument(const Parts&... parts) {
  return error(StatusCode::invalid_argument, parts...);
}

}  // namespace detail
}  // namespace bitmill
