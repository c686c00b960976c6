#include "bitmill/cpu/platform/cpu_count.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace bitmill::detail::cpu_count_test {
namespace {

/// A folder that stands in for the root of the file system.
class FakeRoot : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void put(const std::string& path, const std::string& text) {
    std::filesystem::create_directories(std::filesystem::path(root_ + path).parent_path());
    std::ofstream(root_ + path) << text;
  }

  const std::string& root() const { return root_; }

 private:
  std::string root_ = testing::TempDir() + "bitmill-root-" + std::to_string(getpid());
};

/// Three cores of two CPUs each, numbered in both of the ways that Linux has, and one of one.
class Cores : public FakeRoot {
 protected:
  void SetUp() override {
    int cpu = 0;
    for (const char* siblings : {"0,2\n", "1,3\n", "0,2\n", "1,3\n", "4-5\n", "4-5\n", "6\n"}) {
      put("/sys/devices/system/cpu/cpu" + std::to_string(cpu++) + "/topology/thread_siblings_list",
          siblings);
    }
  }
};

TEST_F(Cores, CountOnceHoweverManyOfTheirCpusAreAllowed) {
  EXPECT_EQ(count_cores({0, 1, 2, 3, 4, 5, 6}, root()), 4U);
  EXPECT_EQ(count_cores({0, 2}, root()), 1U);
  EXPECT_EQ(count_cores({2, 3, 5}, root()), 3U);
  EXPECT_EQ(count_cores({7, 8}, root()), 2U) << "a CPU without a topology is a core";
}

TEST_F(Cores, ACallerKeepsItsWorkersWhereItHasSeveralAndACpuForEachThread) {
  EXPECT_TRUE(has_room_for(2, {0, 1}, root()));
  EXPECT_TRUE(has_room_for(4, {0, 1, 2, 3}, root()));
  EXPECT_FALSE(has_room_for(5, {0, 1, 2, 3}, root()));
  EXPECT_FALSE(has_room_for(2, {0, 2}, root()));
  EXPECT_FALSE(has_room_for(2, {6}, root()));
}

class Cgroups : public FakeRoot {
 protected:
  std::optional<std::size_t> cpus() const { return cgroup_cpus(root()); }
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
