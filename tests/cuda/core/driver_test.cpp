#include <dlfcn.h>

#include "cuda/fixture.hpp"

namespace bitmill {
namespace {

TEST(RealRuntime, SaysThatThereIsNoDriver) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "this machine has a driver";
  EXPECT_TRUE(support::refused(cuda::Device::open().status(), {"no CUDA driver is installed"},
                               StatusCode::unsupported));
}

}  // namespace
}  // namespace bitmill
