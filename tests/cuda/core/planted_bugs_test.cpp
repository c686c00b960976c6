// The harness can fail: a small pipelined product is right as it stands, and caught with each bug.
#include "cuda/fixture.hpp"
#include "harness/machine.hpp"
#include "kernel.hpp"
#include "runtime.hpp"

namespace bitmill::detail::cu {
namespace {

enum class Bug {
  none,
  loose_wait,
  missing_barrier,
  early_refill,
  wrong_matrix_address,
  unwritten_shared_memory,
  misaligned_copy,
  read_past_the_end,
  write_past_shared_memory,
  lane_leaves_early,
  lanes_diverge,
  instruction_of_a_later_sm,
  not_loaded,
  no_wait_for_earlier_launches,
};

// Two warps multiply 32 rows of bytes by 8, in steps of 32 bytes.
constexpr unsigned rows = 32, cols = 8, steps = 4, depth = steps * 32;
constexpr unsigned stage_bytes = (rows + cols) * 32;

__global__ void product_kernel(const std::byte* operands, int* sums, Bug bug) {
  const auto stage = [](unsigned step) { return ptx::shared() + step % 2 * stage_bytes; };
  const auto fetch = [&](unsigned step) {
    const unsigned shift = bug == Bug::misaligned_copy ? 8 : bug == Bug::read_past_the_end ? 16 : 0;
    const unsigned chunks = (rows + cols) * 2 - (bug == Bug::unwritten_shared_memory ? 1 : 0);
    for (unsigned i = ptx::thread(); i < chunks && step < steps; i += ptx::threads()) {
      ptx::copy_async(stage(step) + (bug == Bug::write_past_shared_memory ? i + 1 : i) * 16,
                      operands + i / 2 * depth + step * 32 + i % 2 * 16 + shift);
    }
    ptx::commit_copies();
  };

  const unsigned lane = ptx::lane();
  Vec<int, 4> c{};
  fetch(0);
  for (unsigned step = 0; step < steps; ++step) {
    if (bug == Bug::early_refill) fetch(step + 1);
    if (bug == Bug::loose_wait || bug == Bug::early_refill) {
      ptx::wait_copies<1>();
    } else {
      ptx::wait_copies<0>();
    }
    if (bug != Bug::missing_barrier) ptx::barrier();
    if (bug != Bug::early_refill) fetch(step + 1);
    if (bug == Bug::lane_leaves_early && lane == 31) return;
    if (bug == Bug::lanes_diverge && lane == 31) ptx::sync_warp();

    const unsigned row = bug == Bug::wrong_matrix_address ? lane / 2 : lane % 16;
    const auto a = ptx::load_matrices(stage(step) + (ptx::warp() * 16 + row) * 32 + lane / 16 * 16);
    const auto twice = ptx::load_matrices(stage(step) + (rows + lane % 8) * 32 + lane / 8 % 2 * 16);
    const Vec<std::uint32_t, 2> b{twice[0], twice[1]};
    if (bug == Bug::instruction_of_a_later_sm) {
      ptx::mma_m16n8k32<std::int8_t, std::uint8_t>(c, a, b);
    } else {
      mma_int8<std::int8_t, std::uint8_t>(c, a, b);
    }
  }
  int* const first = sums + (ptx::warp() * 16 + lane / 4) * cols + lane % 4 * 2;
  ptx::store(first, Vec<int, 2>{c[0], c[1]});
  ptx::store(first + 8 * cols, Vec<int, 2>{c[2], c[3]});
}

/// "right", "wrong", or the message of a fault.
std::string outcome(Bug bug, harness::Schedule schedule = {}, gpu::Sm sm = gpu::Sm::sm80) {
  harness::install(sm, 1);
  harness::machine().schedule = schedule;
  if (bug != Bug::not_loaded) KernelLoader().load(product_kernel);
  const std::vector<float> noise = support::random_floats((rows + cols) * depth / 4, 1);
  const auto bytes = std::as_bytes(std::span(noise));
  const support::DeviceBytes operands(bytes);
  const support::DeviceBytes sums(rows * cols * sizeof(int));
  const Status status = Queue{nullptr, 0, bug == Bug::no_wait_for_earlier_launches}.launch(
      product_kernel, {{}, 64, 2 * stage_bytes}, operands.span().data(),
      reinterpret_cast<int*>(sums.span().data()), bug);
  if (!status.ok()) return status.message();

  std::vector<int> expected(rows * cols);
  for (std::size_t at = 0; at < expected.size(); ++at) {
    for (std::size_t i = 0; i < depth; ++i) {
      expected[at] += static_cast<std::int8_t>(bytes[at / cols * depth + i]) *
                      static_cast<std::uint8_t>(bytes[(rows + at % cols) * depth + i]);
    }
  }
  return std::ranges::equal(sums.read(), std::as_bytes(std::span(expected))) ? "right" : "wrong";
}

constexpr harness::Schedule early{};
constexpr harness::Schedule late{.late_copies = true, .backwards = true};

TEST(PlantedBugs, WithoutThemTheProductIsRight) {
  for (const gpu::Sm sm : {gpu::Sm::sm75, gpu::Sm::sm80}) {
    EXPECT_EQ(outcome(Bug::none, early, sm), "right");
    EXPECT_EQ(outcome(Bug::none, late, sm), "right");
  }
}

TEST(PlantedBugs, ShowUnderOneTimingOrTheOther) {
  EXPECT_EQ(outcome(Bug::loose_wait, early), "right");
  EXPECT_EQ(outcome(Bug::loose_wait, late), "wrong");
  EXPECT_EQ(outcome(Bug::early_refill, early), "wrong");
}

TEST(PlantedBugs, GiveWrongSums) {
  for (const Bug bug :
       {Bug::missing_barrier, Bug::wrong_matrix_address, Bug::unwritten_shared_memory}) {
    EXPECT_EQ(outcome(bug, early), "wrong") << static_cast<int>(bug);
    EXPECT_EQ(outcome(bug, late), "wrong") << static_cast<int>(bug);
  }
}

TEST(PlantedBugs, Fault) {
  const auto faults = [](Bug bug, std::string_view words) {
    const std::string message = outcome(bug, early, gpu::Sm::sm75);
    return testing::AssertionResult(message.find(words) != std::string::npos) << message;
  };
  EXPECT_TRUE(faults(Bug::misaligned_copy, "misaligned"));
  EXPECT_TRUE(faults(Bug::read_past_the_end, "outside the device's allocations"));
  EXPECT_TRUE(faults(Bug::write_past_shared_memory, "outside shared memory"));
  EXPECT_TRUE(faults(Bug::lane_leaves_early, "never reach"));
  EXPECT_TRUE(faults(Bug::lanes_diverge, "different operations"));
  EXPECT_TRUE(faults(Bug::instruction_of_a_later_sm, "this SM lacks"));
  EXPECT_TRUE(faults(Bug::not_loaded, "not yet loaded"));
  EXPECT_TRUE(faults(Bug::no_wait_for_earlier_launches, "before the wait"));
  EXPECT_EQ(outcome(Bug::none), "right") << "a fault should leave the harness usable";
}

TEST(PlantedBugs, SpoilACapture) {
  harness::install(gpu::Sm::sm80, 1);
  KernelLoader().load(product_kernel);
  const auto survives = [](const std::function<void()>& call) {
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    call();
    const bool ended = cudaStreamEndCapture(stream, &graph) == cudaSuccess;
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
    return ended;
  };
  EXPECT_TRUE(survives([] {}));
  EXPECT_FALSE(survives([] { (void)DeviceMemory(0).allocate(1); }));
  EXPECT_FALSE(survives([] { cudaStreamSynchronize(nullptr); }));
  EXPECT_FALSE(survives([] {
    (void)Queue{nullptr, 0}.launch(product_kernel, {{}, 64}, nullptr, nullptr, Bug::none);
  }));
}

}  // namespace
}  // namespace bitmill::detail::cu
