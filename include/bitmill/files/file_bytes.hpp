// A whole file, mapped read-only or read into memory: all that the readers ask of the operating
// system.
#pragma once

#include <algorithm>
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

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/core/windows.hpp"
#include "bitmill/files/messages.hpp"

namespace bitmill::detail {

using MappedBytes = std::span<std::byte>;

inline Status os_failure(std::string_view action, std::error_code cause) {
  StatusCode code = StatusCode::io_error;
  if (cause == std::errc::no_such_file_or_directory) code = StatusCode::not_found;
  if (cause == std::errc::not_enough_memory) code = StatusCode::resource_exhausted;
  return error(code, "cannot ", action, " the file: ", cause.message());
}

/// The most that one call reads. Every system takes this much.
inline constexpr std::size_t longest_read = std::size_t{1} << 30;

// Each system supplies the same few calls. A mapping outlives the handle that made it, so a model
// in many shards holds no file open.
#ifdef _WIN32

using FileHandle = HANDLE;

inline std::error_code last_os_error() {
  return {static_cast<int>(::GetLastError()), std::system_category()};
}

inline Result<FileHandle> open_handle(const std::filesystem::path& path) {
  const HANDLE file = ::CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE,
                                    nullptr, OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) return os_failure("open", last_os_error());
  return file;
}

inline void close_handle(FileHandle file) { ::CloseHandle(file); }

inline Result<std::uint64_t> measure_file(FileHandle file) {
  LARGE_INTEGER length{};
  if (!::GetFileSizeEx(file, &length)) return os_failure("measure", last_os_error());
  return static_cast<std::uint64_t>(length.QuadPart);
}

/// How many bytes were read, which is 0 at the end of the file.
inline Result<std::size_t> read_some(FileHandle file, std::span<std::byte> to) {
  DWORD count = 0;
  if (!::ReadFile(file, to.data(), static_cast<DWORD>(to.size()), &count, nullptr))
    return os_failure("read", last_os_error());
  return std::size_t{count};
}

inline Result<MappedBytes> map_file(FileHandle file, std::size_t size) {
  const HANDLE mapping = ::CreateFileMappingW(file, nullptr, PAGE_READONLY, 0, 0, nullptr);
  if (mapping == nullptr) return os_failure("map", last_os_error());
  void* const start = ::MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0);
  const std::error_code cause = last_os_error();
  ::CloseHandle(mapping);
  if (start == nullptr) return os_failure("map", cause);
  return MappedBytes(static_cast<std::byte*>(start), size);
}

inline void unmap_file(MappedBytes bytes) { ::UnmapViewOfFile(bytes.data()); }

/// Windows takes pages from the working set when it is told to unlock ones that are not locked.
inline void drop_pages(void* start, std::size_t size) { ::VirtualUnlock(start, size); }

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

using FileHandle = int;

inline std::error_code last_os_error() { return {errno, std::generic_category()}; }

inline Result<FileHandle> open_handle(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return os_failure("open", last_os_error());
  return file;
}

inline void close_handle(FileHandle file) { ::close(file); }

inline Result<std::uint64_t> measure_file(FileHandle file) {
  struct stat facts = {};
  if (::fstat(file, &facts) != 0) return os_failure("measure", last_os_error());
  return static_cast<std::uint64_t>(facts.st_size);
}

inline Result<std::size_t> read_some(FileHandle file, std::span<std::byte> to) {
  while (true) {
    const ssize_t count = ::read(file, to.data(), to.size());
    if (count >= 0) return static_cast<std::size_t>(count);
    if (errno != EINTR) return os_failure("read", last_os_error());
  }
}

inline Result<MappedBytes> map_file(FileHandle file, std::size_t size) {
  void* const start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (start == MAP_FAILED) return os_failure("map", last_os_error());
  return MappedBytes(static_cast<std::byte*>(start), size);
}

inline void unmap_file(MappedBytes bytes) { ::munmap(bytes.data(), bytes.size()); }

inline void drop_pages(void* start, std::size_t size) { ::madvise(start, size, MADV_DONTNEED); }

inline std::string to_utf8(const std::filesystem::path& path) { return path.native(); }

#endif

/// A path for a message. It comes from the caller, not from a file, so its letters stay as they
/// are.
inline std::string printable(const std::filesystem::path& path) {
  return escape(to_utf8(path), NonAscii::keep);
}

enum class Access { map, copy };

/// Owns a mapping or a copy, whose address does not change when the owner is moved.
class FileBytes {
 public:
  static Result<FileBytes> open(const std::filesystem::path& path, Access access) {
    // Asked before opening, because opening a pipe would wait for its writer.
    std::error_code cause;
    const std::filesystem::file_status kind = std::filesystem::status(path, cause);
    if (cause) return os_failure("open", cause);
    if (is_directory(kind)) return invalid_file("this is a directory, not a file");
    if (!is_regular_file(kind)) return invalid_file("only a regular file can be opened");

    const Result<FileHandle> file = open_handle(path);
    if (!file.ok()) return file.status();
    Result<FileBytes> bytes = or_out_of_memory([&] { return load(*file, access); });
    close_handle(*file);
    return bytes;
  }

  std::span<const std::byte> bytes() const {
    if (mapping_) return {mapping_.get(), mapping_.get_deleter().size};
    return {copy_.data(), copy_.size()};
  }

  /// Empty for a mapping, which cannot be written.
  std::span<std::byte> copied_bytes() { return {copy_.data(), copy_.size()}; }

  /// If `part` lies in the mapping, its pages no longer count as the process's until they are read.
  void release(Bytes part) const {
    constexpr std::size_t unit = 65536;  // whole pages on every system
    const std::size_t from = reinterpret_cast<std::uintptr_t>(part.data()) -
                             reinterpret_cast<std::uintptr_t>(mapping_.get());
    if (!mapping_ || from >= bytes().size()) return;
    const std::size_t begin = from / unit * unit;
    drop_pages(mapping_.get() + begin, from + part.size() - begin);
  }

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* start) const { unmap_file({start, size}); }
  };

  static Result<FileBytes> load(FileHandle file, Access access) {
    const Result<std::uint64_t> length = measure_file(file);
    if (!length.ok()) return length.status();
    if (*length == 0) return invalid_file("the file is empty");
    if (!std::in_range<std::size_t>(*length))
      return error(StatusCode::resource_exhausted, *length, " bytes do not fit the address space");

    const auto size = static_cast<std::size_t>(*length);
    FileBytes bytes;
    const Status status = access == Access::map ? bytes.map(file, size) : bytes.copy(file, size);
    if (!status.ok()) return status;
    return {std::move(bytes)};
  }

  Status map(FileHandle file, std::size_t size) {
    const Result<MappedBytes> mapped = map_file(file, size);
    if (mapped.ok()) mapping_ = {mapped->data(), Unmap{size}};
    return mapped.status();
  }

  Status copy(FileHandle file, std::size_t size) {
    if (Status status = copy_.reserve(size); !status.ok()) return status;
    for (std::size_t done = 0; done < size;) {
      const auto count =
          read_some(file, {copy_.data() + done, (std::min)(size - done, longest_read)});
      if (!count.ok()) return count.status();
      if (*count == 0) {
        return error(StatusCode::io_error, "the file shrank from ", size, " to ", done,
                     " bytes while it was read");
      }
      done += *count;
    }
    return {};
  }

  std::unique_ptr<std::byte, Unmap> mapping_;
  Buffer copy_;
};

}  // namespace bitmill::detail
