// When the library allocates, how much, and what happens when it cannot.

#include "support/sanitizers.hpp"

#ifndef BITMILL_UNDER_TSAN  // whose operator new cannot be replaced

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "bitmill/attention.hpp"
#include "bitmill/bitmill.hpp"
#include "gguf/fixture.hpp"
#include "support/address_space_cap.hpp"
#include "support/compiled_formats.hpp"
#include "support/random_data.hpp"
#include "support/random_trits.hpp"
#include "support/test_helpers.hpp"
#include "support/watched_heap.hpp"

namespace bitmill::support::allocation_test {
namespace {

using heap::allocations;

constexpr std::size_t n = 300, k = 512;

TEST(Allocation, NoneAfterTheFirstCallAtASize) {
  const auto x = random_floats(40 * k, 1);
  std::vector<float> y(40 * n);
  for (const FormatInfo& info : compiled_formats()) {
    const auto bytes = random_weights(info.format, n, k, 2);
    auto context = Context::create({.threads = 2});
    const auto count_for_every_kernel = [&] {
      const long before = allocations;
      for (const Activations activations :
           {Activations::automatic, Activations::int8, Activations::f32}) {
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

TEST(Allocation, NoneAfterTheFirstPackedCall) {
  const auto bytes = random_weights(Format::Q4_K, n, k, 1);
  const WeightsView w{Format::Q4_K, bytes, n, k};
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

TEST(Allocation, NoneByAnAttentionTaskAndNoneAsAContextGrows) {
  const auto floats = support::random_floats(2000 * 32, 1);
  std::vector<float> y(64);
  const auto over = [&](std::size_t keys) {
    const CacheView cache{Format::F32, std::as_bytes(std::span(floats)), keys, 1, 32};
    return Attention{MatrixView{floats.data(), 1, 64}, cache, cache, MatrixView{y.data(), 1, 64}};
  };
  Context context = Context::create({.threads = 2}).value();
  ASSERT_OK(attend(context, over(1)));
  std::vector<std::byte> workspace(AttentionTask::create(over(1))->workspace_bytes());

  const long before = allocations;
  const AttentionTask task = AttentionTask::create(over(2000)).value();
  const bool ran = task.prepare(workspace, 0, 1).ok() && task.compute(workspace, 0, 1).ok() &&
                   attend(context, over(2000)).ok();
  EXPECT_EQ(allocations, before);
  EXPECT_TRUE(ran);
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
  ASSERT_OK(call());

  const long before = allocations;
  const auto task = Task::create(x, {gated});
  EXPECT_TRUE(task->prepare(workspace, 0, 1).ok() && task->compute(workspace, 0, 1).ok());
  EXPECT_TRUE(call().ok());
  EXPECT_EQ(allocations, before);
}

/// `borrow()` returns something made from temporaries. It must hold memory of theirs for as long as
/// `use` needs it, and no longer.
template <class Borrow, class Use>
void expect_kept_alive(const Borrow& borrow, const Use& use) {
  use(borrow());  // which also sets up whatever is static
  const long live = heap::live_blocks;
  {
    const auto borrower = borrow();
    ASSERT_GT(heap::live_blocks, live);
    use(borrower);
  }
  EXPECT_EQ(heap::live_blocks, live);
}

struct Temporaries : testing::Test {
  static constexpr std::size_t rows = 16, cols = 32;

  Context context = *Context::create();
  std::vector<float> ones = std::vector<float>(rows * cols, 1);
  std::vector<float> x_values = std::vector<float>(cols, 127);
  std::vector<float> y_values = std::vector<float>(rows);
  MatrixView<const float> x{x_values.data(), 1, cols};
  MatrixView<float> y{y_values.data(), 1, rows};

  PackedWeights packed() const {
    std::vector<std::byte> bytes(rows * *row_bytes(Format::F16, cols));
    EXPECT_TRUE(succeeded(quantize({ones.data(), rows, cols}, Format::F16, bytes)));
    return *pack({Format::F16, bytes, rows, cols});
  }

  TernaryWeights ternary() const {
    const std::vector<std::uint32_t> plus(rows, ~0U), minus(rows);
    return *TernaryWeights::from_planes(plus, minus, std::span(ones).first(rows), rows, cols);
  }

  void expect_y(const Status& status, float value) {
    EXPECT_TRUE(succeeded(status));
    for (float& output : y_values) EXPECT_FLOAT_EQ(std::exchange(output, 0.0F), value);
  }
};

TEST_F(Temporaries, LiveOnInTheirSlices) {
  const auto use = [&](const PackedWeights& w) { expect_y(matmul(context, x, w, y), 4064); };
  expect_kept_alive([&] { return *slice_rows(packed(), 0, rows); }, use);
  expect_kept_alive([&] { return *slice_cols(packed(), 0, cols); }, use);
}

TEST_F(Temporaries, LiveOnInTheirSpans) {
  expect_kept_alive([&] { return packed().bytes(); },
                    [](const auto& bytes) { EXPECT_EQ(bytes[1], std::byte{0x3C}); });  // of 1.0
  expect_kept_alive([&] { return ternary().scales(); },
                    [](const auto& scales) { EXPECT_EQ(*std::ranges::min_element(scales), 1); });
  expect_kept_alive([&] { return ternary().activity_bitmaps(); },
                    [](const auto& bitmaps) { EXPECT_EQ(bitmaps[0], 1U); });
}

TEST_F(Temporaries, LiveOnInAProjection) {
  const auto use = [&](const Projection& p) { expect_y(matmul(context, x, {p}), 4064); };
  expect_kept_alive([&] { return Projection{packed(), y}; }, use);
  expect_kept_alive([&] { return Projection{ternary(), y}; }, use);
}

TEST_F(Temporaries, LiveOnInATask) {
  const auto gives = [&](float value) {
    return [this, value](const Task& task) {
      std::vector<std::byte> workspace(task.workspace_bytes());
      ASSERT_OK(task.prepare(workspace, 0, 1));
      expect_y(task.compute(workspace, 0, 1), value);
    };
  };
  expect_kept_alive([&] { return *Task::create(x, {{packed(), y}}); }, gives(4064));
  expect_kept_alive([&] { return *Task::create(x, {{ternary(), y}}); }, gives(4064));

  const PackedWeights w = packed();
  expect_kept_alive([&] { return *Task::create(x, {{.w = w, .y = y, .gate = ternary()}}); },
                    gives(4064 * 4064));
  const auto over_prepared = [&] {
    PreparedActivations prepared;
    EXPECT_TRUE(succeeded(prepared.prepare(context, x, {w})));
    return *Task::create(prepared, {{w, y}});
  };
  expect_kept_alive(over_prepared, gives(4064));
}

/// Fails each allocation of `call` in turn: that one alone, and then all from that one on. The call
/// must say so, or get by without it, and free all that it took.
template <class Call>
void fail_each_allocation(const Call& call) {
  ASSERT_OK(call());  // which also sets up whatever is static
  const long before = allocations;
  ASSERT_OK(call());
  const long count = allocations - before;

  long refusals = 0;
  for (const long failures : {1L, 1'000'000L}) {
    for (long nth = 0; nth < count; ++nth) {
      SCOPED_TRACE(testing::Message() << failures << " failing from " << nth << " of " << count);
      const long live = heap::live_blocks;
      {
        heap::first_failure = allocations + nth;
        heap::end_of_failures = heap::first_failure + failures;
        const Status status = call();
        heap::end_of_failures = 0;
        refusals += !status.ok();
        ASSERT_TRUE(status.ok() || status.code() == StatusCode::resource_exhausted)
            << status.message();
      }
      ASSERT_EQ(heap::live_blocks, live);
    }
  }
  EXPECT_GT(refusals, 0);
}

/// Unlike a copy of the Status, this needs no memory.
Status code_of(const Status& status) { return {status.code(), ""}; }

Status right_if(bool right) { return right ? Status() : Status(StatusCode::io_error, "wrong"); }

/// The same for `product(context, y)`, on a new context. A failure must leave Y untouched and the
/// context usable.
template <class Product>
void fail_each_allocation_of_product(std::size_t outputs, const Product& product) {
  const std::vector<float> untouched(outputs, 7.0F);
  std::vector<float> expected(outputs), y(outputs);
  auto first = Context::create();
  ASSERT_OK(product(*first, expected.data()));

  fail_each_allocation([&] {
    auto context = Context::create({.threads = 2});
    if (!context.ok()) return code_of(context.status());
    y = untouched;
    Status status = product(*context, y.data());
    heap::end_of_failures = 0;
    if (!status.ok() && (y != untouched || !product(*context, y.data()).ok()))
      return right_if(false);
    return y == expected ? status : right_if(false);
  });
}

TEST(FailedAllocation, OfAContext) {
  for (const unsigned threads : {0U, 1U, 3U})
    fail_each_allocation([&] { return Context::create({threads}).status(); });
}

TEST(FailedAllocation, OfAProduct) {
  const std::size_t cols = 480;  // so that the rows of I2_S straddle blocks
  const auto x = random_floats(20 * cols, 1);
  for (const Format format : {Format::Q4_0, Format::I2_S}) {
    const auto bytes = random_weights(format, n, cols, 2);
    const WeightsView w{format, bytes, n, cols};
    for (const std::size_t m : {1U, 20U}) {
      fail_each_allocation_of_product(m * n, [&](Context& context, float* y) {
        return matmul(context, {x.data(), m, cols}, w, {y, m, n});
      });
    }
  }
}

TEST(FailedAllocation, OfPackingAndAPackedProduct) {
  const auto bytes = random_weights(Format::Q4_K, n, k, 1);
  const auto x = random_floats(k, 2);
  fail_each_allocation_of_product(n, [&](Context& context, float* y) {
    const auto w = pack(WeightsView{Format::Q4_K, bytes, n, k});
    return w.ok() ? matmul(context, {x.data(), 1, k}, *w, {y, 1, n}) : w.status();
  });
}

TEST(FailedAllocation, OfTernaryWeightsAndTheirProduct) {
  // Sparse enough for index lists and compact cells.
  const std::size_t rows = 40;
  const Trits trits = random_trits(rows, k, 0.85, 0.7, 1);
  const auto w = trits.weights();
  std::vector<float> floats(rows * k);
  ASSERT_OK(w->dequantize({floats.data(), rows, k}));
  const WeightsView view{Format::F32, std::as_bytes(std::span(floats)), rows, k};
  std::vector<std::uint32_t> plus(rows * TernaryConfig::k_words(k)), minus(plus.size());
  ASSERT_OK(w->to_planes(plus, minus));

  fail_each_allocation([&] { return TernaryWeights::quantize({floats.data(), rows, k}).status(); });
  fail_each_allocation([&] { return TernaryWeights::from_weights(view).status(); });
  const auto x = random_floats(3 * k, 2);
  fail_each_allocation_of_product(3 * rows, [&](Context& context, float* y) {
    const auto made = TernaryWeights::from_planes(plus, minus, w->scales(), rows, k);
    return made.ok() ? matmul(context, {x.data(), 3, k}, *made, {y, 3, rows}) : made.status();
  });
}

TEST(FailedAllocation, OfProjections) {
  const auto bytes = random_weights(Format::Q4_K, n, k, 1);
  const WeightsView w{Format::Q4_K, bytes, n, k};
  const auto x = random_floats(3 * k, 2);
  fail_each_allocation_of_product(3 * n, [&](Context& context, float* y) {
    PreparedActivations prepared;
    const Projection gated{.w = w, .y = MatrixView<float>{y, 3, n}, .gate = w};
    const Status status = prepared.prepare(context, MatrixView<const float>{x.data(), 3, k}, {w});
    return status.ok() ? matmul(context, prepared, {gated}) : status;
  });
}

using GgufAllocation = test::GgufTest;

TEST_F(GgufAllocation, EachFailureIsAStatus) {
  test::GgufWriter first, second;
  first.align(64).split(0, 2, 4).key("prism.hadamard.on", GgufType::boolean, "\1");
  first.tensor("a.long.name.weight", Format::NVFP4, {64}, 36).tensor("odd", Format{200}, {8}, 8);
  first.tensor("a.long.name.scale", Format::F32, {1}, 4).tensors.back().data = test::encode(0.5F);
  // This shard has the first one's alignment without saying so. Any other would shift its data.
  second.alignment = 64;
  second.split(1, 2, 4).tensor("in.the.second", Format::F32, {16}, 64);
  ASSERT_LE((second.header().size() - 1) % 64, 31U);
  const auto path = write("model-00001-of-00002.gguf", first.bytes());
  write("model-00002-of-00002.gguf", second.bytes());

  fail_each_allocation([&] {
    const auto file = GgufFile::open(path);
    if (!file.ok()) return code_of(file.status());
    const auto scaled = file->stacked_weights("a.long.name.weight");
    if (!scaled.ok()) return code_of(scaled.status());
    return right_if(scaled->scale == 0.5F && file->warnings().size() == 1 &&
                    test::text(file->tensors().back().bytes) == second.tensors[0].data);
  });
}

TEST_F(GgufAllocation, GrowsLinearlyWithTheHeaderAndNotWithTheData) {
  const auto bytes_to_open = [&](char name, std::size_t entries, std::size_t weights) {
    test::GgufWriter model;
    for (std::size_t i = 0; i < entries; ++i) {
      model.key(std::to_string(i), GgufType::u8, "x");
      model.tensor(std::to_string(i), Format::F32, {weights}, 4 * weights);
    }
    const auto path = write(std::string(1, name), model.bytes());
    const std::size_t before = heap::bytes_asked;
    EXPECT_TRUE(GgufFile::open(path).ok());
    return heap::bytes_asked - before;
  };
  const std::size_t usual = bytes_to_open('a', 300, 8);
  EXPECT_LE(bytes_to_open('b', 3000, 8), 10 * usual);
  EXPECT_EQ(bytes_to_open('c', 300, 800), usual);
}

TEST(Contexts, LeaveNothingBehindHoweverOftenTheyAreMade) {
  const auto bytes = random_weights(Format::Q4_0, n, k, 1);
  const auto x = random_floats(k, 2);
  std::vector<float> y(n);
  const long live = heap::live_blocks;
  for (unsigned round = 0; round < 200; ++round) {
    auto context = Context::create({.threads = 1 + round % 4});
    ASSERT_OK(context.status());
    if (round % 3 == 0) continue;  // some end before their workers have begun
    ASSERT_OK(matmul(*context, {x.data(), 1, k}, {Format::Q4_0, bytes, n, k}, {y.data(), 1, n}));
  }
  EXPECT_EQ(heap::live_blocks, live);
}

TEST(Contexts, ThatCannotStartEveryThreadGiveBackTheOthers) {
  const AddressSpaceCap cap;
  if (!cap.holds()) GTEST_SKIP() << "the address space cannot be capped here";
  const long live = heap::live_blocks;
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(refused(Context::create({max_threads}).status(), {"cannot start thread", "of 4096"},
                        StatusCode::resource_exhausted));
    ASSERT_OK(Context::create({.threads = 4}).status());  // in the room of the others' stacks
  }
  EXPECT_EQ(heap::live_blocks, live);
}

#ifdef __GLIBC__
TEST(Contexts, ThatCannotStartAnyThreadSaySo) {
  pthread_attr_t usual, impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, std::numeric_limits<std::size_t>::max() / 4);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  const long live = heap::live_blocks;
  EXPECT_TRUE(refused(Context::create({.threads = 3}).status(), {"cannot start thread 2 of 3"},
                      StatusCode::resource_exhausted));
  EXPECT_EQ(heap::live_blocks, live);
  pthread_setattr_default_np(&usual);
  pthread_attr_destroy(&impossible);
  pthread_attr_destroy(&usual);
}
#endif

}  // namespace
}  // namespace bitmill::support::allocation_test

#endif
