// A whole file mapped read-only: all that the reader asks of the operating system.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#ifndef _WIN32
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#endif

#include "bitmill/core/status.hpp"
#include "bitmill/core/windows.hpp"
#include "bitmill/gguf/messages.hpp"

namespace bitmill::detail::gguf {

using MappedBytes = std::span<std::byte>;

inline Status os_failure(std::string_view action, std::error_code cause) {
  StatusCode code = StatusCode::io_error;
  if (cause == std::errc::no_such_file_or_directory) code = StatusCode::not_found;
  if (cause == std::errc::not_enough_memory) code = StatusCode::resource_exhausted;
  return error(code, "cannot ", action, " the file: ", cause.message());
}

inline Status check_mappable(std::uint64_t size) {
  if (size == 0) return invalid_file("the file is empty");
  if (std::in_range<std::size_t>(size)) return {};
  return error(StatusCode::resource_exhausted, size, " bytes do not fit the address space");
}

// Each system supplies map_file, unmap_file and to_utf8. A mapping outlives the handles that made
// it, so a model in many shards holds no file open.
#ifdef _WIN32

inline std::error_code last_os_error() {
  return {static_cast<int>(::GetLastError()), std::system_category()};
}

inline Result<MappedBytes> map_handle(HANDLE file) {
  LARGE_INTEGER length{};
  if (!::GetFileSizeEx(file, &length)) return os_failure("measure", last_os_error());
  const auto size = static_cast<std::uint64_t>(length.QuadPart);
  if (Status status = check_mappable(size); !status.ok()) return status;

  const HANDLE mapping = ::CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return os_failure("map", last_os_error());
  void* const start = ::MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
  const std::error_code cause = last_os_error();
  ::CloseHandle(mapping);
  if (start == nullptr) return os_failure("map", cause);
  return MappedBytes(static_cast<std::byte*>(start), static_cast<std::size_t>(size));
}

inline Result<MappedBytes> map_file(const std::filesystem::path& path) {
  const HANDLE file = ::CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                    nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) return os_failure("open", last_os_error());
  Result<MappedBytes> bytes = map_handle(file);
  ::CloseHandle(file);
  return bytes;
}

inline void unmap_file(MappedBytes bytes) { ::UnmapViewOfFile(bytes.data()); }

/// Unlike path::u8string, this does not throw on an unpaired surrogate.
inline std::string to_utf8(const std::filesystem::path& path) {
  const std::wstring& wide = path.native();
  std::string text(3 * wide.size(), '\0');
  const int length =
      ::WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), text.data(),
                            static_cast<int>(text.size()), nullptr, nullptr);
  text.resize(static_cast<std::size_t>(length));
  return text;
}

#else

inline std::error_code last_os_error() { return {errno, std::generic_category()}; }

inline Result<MappedBytes> map_handle(int file) {
  struct stat facts = {};
  if (::fstat(file, &facts) != 0) return os_failure("measure", last_os_error());
  const auto size = static_cast<std::uint64_t>(facts.st_size);
  if (Status status = check_mappable(size); !status.ok()) return status;

  const auto length = static_cast<std::size_t>(size);
  void* const start = ::mmap(nullptr, length, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED) return os_failure("map", last_os_error());
  return MappedBytes(static_cast<std::byte*>(start), length);
}

inline Result<MappedBytes> map_file(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return os_failure("open", last_os_error());
  Result<MappedBytes> bytes = map_handle(file);
  ::close(file);
  return bytes;
}

inline void unmap_file(MappedBytes bytes) { ::munmap(bytes.data(), bytes.size()); }

inline std::string to_utf8(const std::filesystem::path& path) { return path.native(); }

#endif

/// A path for a message. It comes from the caller, not from a file, so its letters stay as they
/// are.
inline std::string printable(const std::filesystem::path& path) {
  return escape(to_utf8(path), NonAscii::keep);
}

/// Owns a mapping, whose address does not change when the owner is moved.
class MappedFile {
 public:
  MappedFile() = default;

  static Result<MappedFile> open(const std::filesystem::path& path) {
    // Asked before opening, because opening a pipe would wait for its writer.
    std::error_code cause;
    const std::filesystem::file_status kind = std::filesystem::status(path, cause);
    if (cause) return os_failure("open", cause);
    if (is_directory(kind)) return invalid_file("this is a directory, not a GGUF file");
    if (!is_regular_file(kind)) return invalid_file("only a regular file can be mapped");

    const Result<MappedBytes> bytes = map_file(path);
    if (!bytes.ok()) return bytes.status();
    return MappedFile(*bytes);
  }

  std::span<const std::byte> bytes() const {
    return {start_.get(), start_ ? start_.get_deleter().size : 0};
  }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* start) const { unmap_file({start, size}); }
  };

  explicit MappedFile(MappedBytes bytes) : start_(bytes.data(), Unmap{bytes.size()}) {}

  std::unique_ptr<std::byte, Unmap> start_;
};

}  // namespace bitmill::detail::gguf
