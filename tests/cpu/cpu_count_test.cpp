#include "bitmill/cpu/cpu_count.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace bitmill::detail::cpu_count_test {
namespace {

/// A folder that stands in for the root of the file system.
class Cgroups : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  std::optional<std::size_t> cpus() const { return cgroup_cpus(root_); }

 private:
  std::string root_ = testing::TempDir() + "bitmill-cgroups-" + std::to_string(getpid());
};

TEST_F(Cgroups, NoneMeansNoQuota) {
  EXPECT_EQ(cpus(), std::nullopt);
  put("/proc/self/cgroup", "0::/\n");
  put("/sys/fs/cgroup/cpu.max", "max 100000\n");
  EXPECT_EQ(cpus(), std::nullopt);
}

TEST_F(Cgroups, VersionTwoTakesTheTightestAncestorRoundedUp) {
  put("/proc/self/cgroup", "0::/pods/web\n");
  put("/sys/fs/cgroup/pods/web/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpus(), 8U);
  put("/sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpus(), 3U);
}

TEST_F(Cgroups, VersionOneIsFoundAtTheTopInAContainer) {
  put("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n");
  put("/sys/fs/cgroup/cpu/other/cpu.max", "1 1\n");
  put("/sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpus(), std::nullopt);
  put("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cpus(), 2U);
}

TEST_F(Cgroups, NonsenseIsIgnored) {
  put("/proc/self/cgroup", "rubbish\n\n0::/a");
  put("/sys/fs/cgroup/a/cpu.max", "100000 0");
  EXPECT_EQ(cpus(), std::nullopt);
}

}  // namespace
}  // namespace bitmill::detail::cpu_count_test
