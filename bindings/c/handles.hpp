// What the opaque types of bitmill.h hold, and how results cross into C.
#pragma once

#include <bitmill.h>

#include <array>
#include <new>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "bitmill/bitmill.hpp"
#include "bitmill/core/shared.hpp"
#include "bitmill/gguf.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct bitmill_context {
  bitmill::Context value;
};
struct bitmill_weights {
  std::variant<bitmill::WeightsView, bitmill::PackedWeights, bitmill::TernaryWeights> value;
  bitmill::detail::Owner
      file{};  ///< Of the file or the blocks in which weights in place lie, if any.
};
struct bitmill_prepared {
  bitmill::PreparedActivations value;
};
struct bitmill_gguf {
  bitmill::detail::Shared<std::optional<bitmill::GgufFile>> shared;

  const bitmill::GgufFile& value() const { return **shared; }
};
// NOLINTEND(readability-identifier-naming)

namespace bitmill::detail::c {

/// Not a std::string: a destructor that waits for a thread's end keeps a library from unloading.
inline thread_local std::array<char, 1024> last_error{};

static_assert(static_cast<int>(StatusCode::invalid_argument) == BITMILL_INVALID_ARGUMENT &&
              static_cast<int>(StatusCode::unsupported) == BITMILL_UNSUPPORTED &&
              static_cast<int>(StatusCode::not_found) == BITMILL_NOT_FOUND &&
              static_cast<int>(StatusCode::io_error) == BITMILL_IO_ERROR &&
              static_cast<int>(StatusCode::invalid_file) == BITMILL_INVALID_FILE &&
              static_cast<int>(StatusCode::resource_exhausted) == BITMILL_RESOURCE_EXHAUSTED &&
              static_cast<int>(StatusCode::device_error) == BITMILL_DEVICE_ERROR);

inline bitmill_status report(const Status& status) {
  if (!status.ok())
    last_error[status.message().copy(last_error.data(), last_error.size() - 1)] = '\0';
  return static_cast<bitmill_status>(status.code());
}

inline Status is_null(std::string_view what) { return invalid_argument(what, " is null"); }

inline bitmill_string string_of(std::string_view text) { return {text.data(), text.size()}; }

inline bitmill_status past_the_end(std::string_view what, std::size_t index, std::size_t count) {
  return report(
      error(StatusCode::not_found, "there is no ", what, " ", index, ": the file has ", count));
}

/// On Windows a path from C is UTF-8, and elsewhere any bytes.
inline auto path_of(const char* path) {
#ifdef _WIN32
  return reinterpret_cast<const char8_t*>(path);
#else
  return path;
#endif
}

/// Returns from the calling function if an argument is null, naming it as bitmill.h does.
#define BITMILL_REQUIRE(pointer) \
  if ((pointer) == nullptr)      \
  return ::bitmill::detail::c::report(::bitmill::detail::c::is_null("`" #pointer "`"))

template <class T, class Out>
bitmill_status give_value(const Result<T>& result, Out& out) {
  if (result.ok()) out = *result;
  return report(result.status());
}

/// `rest` are the handle's members after its first.
template <class T, class Handle, class... Rest>
bitmill_status give_handle(Result<T> result, Handle*& out, const Rest&... rest) {
  if (!result.ok()) return report(result.status());
  auto* const handle = new (std::nothrow) Handle{*std::move(result), rest...};
  if (handle == nullptr)
    return report(error(StatusCode::resource_exhausted, "no memory for a handle"));
  out = handle;
  return BITMILL_OK;
}

}  // namespace bitmill::detail::c
