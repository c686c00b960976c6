// How many CPUs this process may use: its affinity mask, capped by its cgroups' quotas.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/compiler.hpp"

#if defined(__linux__)
#include <sched.h>
#endif

namespace bitmill::detail {

/// Empty if the file cannot be read.
inline std::string read_text_file(const std::string& path) {
  std::string text;
  BITMILL_STANDARD_C
  if (std::FILE* file = std::fopen(path.c_str(), "r")) {
    const auto close = [](std::FILE* open) { std::fclose(open); };
    const std::unique_ptr<std::FILE, decltype(close)> closer(file, close);
    std::array<char, 4096> chunk;
    while (const std::size_t got = std::fread(chunk.data(), 1, chunk.size(), file))
      text.append(chunk.data(), got);
  }
  return text;
}

/// Removes from `text` all up to the first separator, and returns it.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view token = text.substr(0, text.find(separator));
  text.remove_prefix((std::min)(token.size() + 1, text.size()));
  return token;
}

/// 0 for what is no positive number, such as the "max" and "-1" that mean "no quota".
inline std::size_t parse_count(std::string_view text) {
  std::size_t value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

/// One cgroup's quota in CPUs, rounded up. Version 2 has one file for it, version 1 has two.
inline std::optional<std::size_t> quota_of(const std::string& folder) {
  std::string text = read_text_file(folder + "/cpu.max");
  if (text.empty()) {
    text = read_text_file(folder + "/cpu.cfs_quota_us") + ' ' +
           read_text_file(folder + "/cpu.cfs_period_us");
  }
  std::string_view rest = text;
  const std::size_t quota = parse_count(take_until(rest, ' '));
  const std::size_t period = parse_count(rest);
  if (quota == 0 || period == 0) return std::nullopt;
  return ceil_div(quota, period);
}

/// The tightest quota among the process's cgroups and their ancestors. `root` prefixes every path.
inline std::optional<std::size_t> cgroup_cpus(const std::string& root = "") {
  std::optional<std::size_t> least;
  const std::string memberships = read_text_file(root + "/proc/self/cgroup");
  for (std::string_view lines = memberships; !lines.empty();) {
    std::string_view path = take_until(lines, '\n');  // "id:controllers:path"
    take_until(path, ':');
    const std::string controllers(take_until(path, ':'));
    if (!controllers.empty() && (',' + controllers + ',').find(",cpu,") == std::string::npos)
      continue;

    // A container may see only the tail of its path, mounted as the top: the last step finds that.
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    while (true) {
      const auto quota = quota_of(mount + std::string(path));
      if (quota && (!least || *quota < *least)) least = quota;
      const std::size_t slash = path.rfind('/');
      if (slash == std::string_view::npos) break;
      path = path.substr(0, slash);
    }
  }
  return least;
}

inline std::size_t usable_cpus() {
  std::size_t count = std::thread::hardware_concurrency();
#if defined(__linux__)
  std::array<cpu_set_t, 8> mask{};  // one cpu_set_t is too small beyond 1024 CPUs
  if (sched_getaffinity(0, sizeof(mask), mask.data()) == 0) {
    count = static_cast<std::size_t>(CPU_COUNT_S(sizeof(mask), mask.data()));
  }
  count = (std::min)(count, cgroup_cpus().value_or(count));
#endif
  return (std::max)(count, std::size_t{1});
}

}  // namespace bitmill::detail
