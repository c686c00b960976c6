#include <atomic>
#include <cstdlib>
#include <new>
#include <vector>

#include "support/library.hpp"
#include "support/random_data.hpp"
#include "support/random_trits.hpp"
#include "support/test_helpers.hpp"

namespace {

std::atomic<long> allocations = 0;
std::atomic<bool> exhausted = false;  // makes large, aligned allocations fail

}  // namespace

BITMILL_NOINLINE void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size + 1)) return memory;
  throw std::bad_alloc();
}
BITMILL_NOINLINE void* operator new(std::size_t size, std::align_val_t alignment,
                                    const std::nothrow_t&) noexcept {
  ++allocations;
  const auto align = static_cast<std::size_t>(alignment);
  return exhausted ? nullptr : std::aligned_alloc(align, bitmill::detail::round_up(size, align));
}
BITMILL_NOINLINE void operator delete(void* memory) noexcept { std::free(memory); }
BITMILL_NOINLINE void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
BITMILL_NOINLINE void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}
BITMILL_NOINLINE void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}

namespace bitmill::support {
namespace {

constexpr std::size_t n = 300, k = 512;

TEST(Allocation, NoneAfterTheFirstCallAtASize) {
  const auto x = random_floats(40 * k, 1);
  std::vector<float> y(40 * n);
  for (const FormatInfo& info : formats()) {
    const auto bytes = random_weights(info.format, n, k, 2);
    auto context = Context::create({.threads = 2});
    const auto count_for_every_kernel = [&] {
      const long before = allocations;
      for (const Activations activations : {Activations::int8, Activations::f32}) {
        for (const std::size_t m : {1U, 8U, 40U}) {
          if (!matmul(*context, {x.data(), m, k}, {info.format, bytes, n, k}, {y.data(), m, n},
                      {activations})
                   .ok())
            return -1L;
        }
      }
      return allocations - before;
    };
    EXPECT_GT(count_for_every_kernel(), 0) << info.name;
    EXPECT_EQ(count_for_every_kernel(), 0) << info.name;
  }
}

TEST(Allocation, NoneAfterTheFirstCallWithRowsThatStraddleBlocks) {
  const std::size_t m = 20, cols = 480;
  const auto bytes = random_weights(Format::I2_S, n, cols, 1);
  const auto x = random_floats(m * cols, 2);
  std::vector<float> y(m * n);
  auto context = Context::create();
  const auto call = [&] {
    return matmul(*context, {x.data(), m, cols}, {Format::I2_S, bytes, n, cols}, {y.data(), m, n});
  };
  ASSERT_OK(call());
  const long before = allocations;
  EXPECT_TRUE(call().ok());
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, NoneAfterTheFirstPackedCallAndAFailedPackIsAStatus) {
  const auto bytes = random_weights(Format::Q4_K, n, k, 1);
  const WeightsView w{Format::Q4_K, bytes, n, k};
  exhausted = true;
  const Status failed = pack(w).status();
  exhausted = false;
  EXPECT_TRUE(refused(failed, {"cannot allocate"}, StatusCode::resource_exhausted));

  const auto packed = pack(w);
  const auto x = random_floats(k, 2);
  std::vector<float> y(n);
  auto context = Context::create();
  ASSERT_OK(matmul(*context, {x.data(), 1, k}, *packed, {y.data(), 1, n}));
  const long before = allocations;
  EXPECT_TRUE(matmul(*context, {x.data(), 1, k}, *packed, {y.data(), 1, n}).ok());
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, NoneAfterTheFirstTernaryCallAtASize) {
  const auto w = random_trits(n, k, 0.9, 0.5, 1).weights();
  const auto x = random_floats(40 * k, 1);
  std::vector<float> y(40 * n);
  for (const auto kernel :
       {TernaryKernel::dense, TernaryKernel::popcount, TernaryKernel::plane_skipping,
        TernaryKernel::index_lists, TernaryKernel::tables}) {
    auto context = Context::create({.threads = 2});
    const auto count = [&] {
      const long before = allocations;
      const bool ran = matmul(*context, {x.data(), 40, k}, *w, {y.data(), 40, n},
                              {Activations::ternary, 0, kernel})
                           .ok();
      return ran ? allocations - before : -1;
    };
    EXPECT_GT(count(), 0);
    EXPECT_EQ(count(), 0);
  }
}

TEST(Allocation, NoneByATaskAndNoneAfterTheFirstProjections) {
  const auto bytes = random_weights(Format::Q4_K, n, k, 1);
  const WeightsView w{Format::Q4_K, bytes, n, k};
  const auto values = random_floats(3 * k, 2);
  std::vector<float> y(3 * n);
  const MatrixView<const float> x{values.data(), 3, k};
  const Projection gated{.w = w, .y = MatrixView<float>{y.data(), 3, n}, .gate = w};
  std::vector<std::byte> workspace(Task::create(x, {gated})->workspace_bytes());
  auto context = Context::create();
  PreparedActivations prepared;
  const auto call = [&] {
    const Status status = prepared.prepare(*context, x, {w});
    return status.ok() ? matmul(*context, prepared, {gated}) : status;
  };
  exhausted = true;
  const Status failed = call();
  exhausted = false;
  EXPECT_TRUE(refused(failed, {"cannot allocate"}, StatusCode::resource_exhausted));
  ASSERT_OK(call());

  const long before = allocations;
  const auto task = Task::create(x, {gated});
  EXPECT_TRUE(task->prepare(workspace, 0, 1).ok() && task->compute(workspace, 0, 1).ok());
  EXPECT_TRUE(call().ok());
  EXPECT_EQ(allocations, before);
}

TEST(Allocation, FailureIsAStatusAndTheContextLivesOn) {
  const auto bytes = random_weights(Format::Q4_0, n, k, 1);
  const auto x = random_floats(k, 2);
  std::vector<float> y(n, 7.0F);
  auto context = Context::create();
  const auto call = [&] {
    return matmul(*context, {x.data(), 1, k}, {Format::Q4_0, bytes, n, k}, {y.data(), 1, n});
  };

  exhausted = true;
  const Status product = call();
  const Status creation = Context::create().status();
  exhausted = false;
  EXPECT_TRUE(refused(product, {"cannot allocate"}, StatusCode::resource_exhausted));
  EXPECT_TRUE(refused(creation, {"no memory"}, StatusCode::resource_exhausted));
  EXPECT_EQ(y, std::vector<float>(n, 7.0F));
  ASSERT_OK(call());
}

}  // namespace
}  // namespace bitmill::support
