// How many threads "all CPUs" is: one for each physical core, capped by the cgroups' quotas.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/windows.hpp"
#include "bitmill/cpu/platform/affinity.hpp"
#include "bitmill/cpu/platform/system_files.hpp"

#if defined(__APPLE__)
#include <sys/sysctl.h>
#endif

namespace bitmill::detail {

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

/// The physical cores that a pool may use, or 0 if the system does not tell.
inline std::size_t physical_cores() {
#if defined(__linux__)
  return count_cores(cpus_for_pool(2));
#elif defined(__APPLE__)
  int cores = 0;
  std::size_t size = sizeof(cores);
  if (sysctlbyname("hw.physicalcpu", &cores, &size, nullptr, 0) != 0) return 0;
  return static_cast<std::size_t>(cores);
#elif defined(_WIN32)
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD size = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &size);
  std::vector<Record> records(ceil_div(size, sizeof(Record)));
  if (!GetLogicalProcessorInformationEx(RelationProcessorCore, records.data(), &size)) return 0;

  // A mask covers one group of up to 64 CPUs, so it says nothing where there are several.
  DWORD_PTR allowed = 0, present = 0;
  const bool has_mask = GetActiveProcessorGroupCount() == 1 &&
                        GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
  std::size_t cores = 0;
  for (DWORD at = 0; at < size;) {  // the records differ in size
    const auto* core =
        reinterpret_cast<const Record*>(reinterpret_cast<char*>(records.data()) + at);
    if (!has_mask || (core->Processor.GroupMask[0].Mask & allowed) != 0) ++cores;
    at += core->Size;
  }
  return cores;
#else
  return 0;
#endif
}

inline std::size_t usable_cores() {
  std::size_t count = physical_cores();
  if (count == 0) count = std::thread::hardware_concurrency();
#if defined(__linux__)
  count = (std::min)(count, cgroup_cpus().value_or(count));
#endif
  return (std::max)(count, std::size_t{1});
}

}  // namespace bitmill::detail
