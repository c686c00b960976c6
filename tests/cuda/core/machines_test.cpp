// Machines that only the harness can be: broken ones, odd ones, and those with several cards.
#include <cuda_runtime.h>

#include "cuda/fixture.hpp"
#include "harness/machine.hpp"

namespace bitmill {
namespace {

using gpu::Sm;
using harness::machine;
using support::refused;

class Machines : public testing::Test {
 protected:
  static constexpr std::size_t m = 70, n = 300, k = 72;

  void SetUp() override { harness::install(Sm::sm90, 1); }

  static harness::Card& card() { return machine().cards[0]; }
  static Status open() { return cuda::Device::open().status(); }

  Result<cuda::Weights> upload(cuda::DeviceOptions options = {}) const {
    const auto device = cuda::Device::open(options);
    if (!device.ok()) return device.status();
    return cuda::Weights::upload(*device, {Format::F32, std::as_bytes(std::span(w_)), n, k});
  }

  /// Returns the plan.
  gpu::Plan expect_right(cuda::DeviceOptions options = {}) const {
    const auto w = upload(options);
    EXPECT_TRUE(support::succeeded(w.status()));
    if (!w.ok()) return {};
    EXPECT_TRUE(support::is_product(support::multiply(*w, x_, m), x_, w_, k, 0x1p-8));
    return *cuda::plan(*w, m);
  }

  const std::vector<float> x_ = support::random_floats(m * k, 1);
  const std::vector<float> w_ = support::random_floats(n * k, 2);
};

TEST_F(Machines, WithoutADriverOrADevice) {
  machine().driver_version = 0;
  EXPECT_TRUE(refused(open(), {"no CUDA driver"}, StatusCode::unsupported));
  machine().driver_version = 12040;
  EXPECT_TRUE(refused(open(), {"12.4", "older"}, StatusCode::unsupported));
  machine() = {.cards = {}};
  EXPECT_TRUE(refused(open(), {"no CUDA device"}, StatusCode::not_found));
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(Machines, WithACardThatHasNoCode) {
  card().code = 0;
  EXPECT_TRUE(refused(open(), {"SM 90", "NoKernelImage"}, StatusCode::unsupported));
  card().info.capability = 70;
  EXPECT_TRUE(refused(open(), {"SM 70", "SM 75"}, StatusCode::unsupported));
}

TEST_F(Machines, WithTooLittleMemory) {
  card().free_bytes = n * k * sizeof(float);
  {
    const auto first = upload();
    ASSERT_OK(first.status());
    EXPECT_TRUE(refused(upload().status(), {"86400", "memory"}, StatusCode::resource_exhausted));
  }
  ASSERT_OK(upload().status());
}

TEST_F(Machines, WhoseLaunchesFail) {
  const auto w = upload();
  const support::DeviceBytes x(k * sizeof(float));
  const support::DeviceBytes y(n * sizeof(float));
  machine().launches_fail = true;
  EXPECT_TRUE(refused(cuda::matmul({}, {x.floats(), 1, k}, *w, {y.floats(), 1, n}),
                      {"cannot launch", "128 threads", "cudaErrorLaunchFailure"},
                      StatusCode::device_error));
}

TEST_F(Machines, WithOlderCodeThanTheirCard) {
  EXPECT_EQ(expect_right().tile.stages, 4U);
  EXPECT_EQ(expect_right({.plan_as = Sm::sm75}).kernel, "dense/cores");
  card().code = 80;
  EXPECT_EQ(expect_right().tile.tile_k, 16U);
  card().code = 75;
  EXPECT_EQ(expect_right().kernel, "dense/cores");
  EXPECT_TRUE(
      refused(upload({.plan_as = Sm::sm80}).status(), {"sm75", "sm80"}, StatusCode::unsupported));
}

TEST_F(Machines, NewerThanTheTable) {
  card() = {{150, 1, 101'376}, 120};
  EXPECT_EQ(expect_right().shared_bytes, 98'304U);
}

TEST_F(Machines, WithLittleSharedMemory) {
  for (const std::size_t bytes : {101'376U, 49'152U, 30'000U}) {
    card().info.shared_bytes = bytes;
    EXPECT_LE(expect_right().shared_bytes, bytes);
  }
  card().info.shared_bytes = 0;
  EXPECT_TRUE(refused(cuda::plan(*upload(), m).status(), {"with 0 bytes of shared memory"},
                      StatusCode::unsupported));
}

TEST_F(Machines, WithTwoCards) {
  machine().cards.push_back({{120, 1, 101'376}, 120});
  const auto current = [] {
    int ordinal = -1;
    cudaGetDevice(&ordinal);
    return ordinal;
  };
  const auto w = upload({.ordinal = 1});
  ASSERT_OK(w.status());
  EXPECT_EQ(current(), 0);
  EXPECT_EQ(card().free_bytes - machine().cards[1].free_bytes, w->memory_bytes());

  cudaSetDevice(1);
  const support::DeviceBytes x(std::as_bytes(std::span(x_)));
  const support::DeviceBytes y(m * n * sizeof(float));
  const support::DeviceBytes workspace(cuda::plan(*w, m)->workspace_bytes);
  cudaSetDevice(0);
  expect_right();
  ASSERT_OK(cuda::matmul({nullptr, workspace.span()}, {x.floats(), m, k}, *w, {y.floats(), m, n}));
  EXPECT_EQ(current(), 0);
  EXPECT_TRUE(support::is_product(y.read_floats(), x_, w_, k, 0x1p-8));
}

}  // namespace
}  // namespace bitmill
