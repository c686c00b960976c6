// A row of Y has the same bits however the work is given or divided.

#include <thread>

#include "attention/scene.hpp"

namespace bitmill::attention_tests {
namespace {

class AttentionBits : public support::OnIsa, public testing::WithParamInterface<Isa> {
  void SetUp() override { start(GetParam()); }
};

INSTANTIATE_TEST_SUITE_P(Isas, AttentionBits, support::all_isas(),
                         testing::PrintToStringParamName());

TEST_P(AttentionBits, DoNotDependOnTheBatch) {
  for (const Format format : {Format::F16, Format::Q4_0}) {
    Scene scene({136, 600, 6, 2, 32, 32, format});
    const Floats mask = ragged_mask(scene.tokens, scene.keys), sinks{1, 2, 3, 4, 5, 6};
    for (const bool is_plain : {true, false}) {
      const auto in_batches_of = [&](std::size_t size) {
        for (std::size_t first = 0; first < scene.tokens; first += size) {
          Attention call{scene.q_rows(first, size), scene.k.view(), scene.v.view(),
                         scene.y_rows(first, size)};
          call.k.rows = call.v.rows = scene.keys - scene.tokens + first + size;
          if (!is_plain) {
            call.mask = MatrixView{&mask[first * scene.keys], size, scene.keys};
            call.window = 200, call.soft_cap = 8, call.sinks = sinks;
          }
          EXPECT_TRUE(support::succeeded(attend(context(), call)));
        }
        return scene.y;
      };
      const Floats whole = in_batches_of(scene.tokens);
      for (const std::size_t size : {1U, 2U, 8U})
        EXPECT_TRUE(same_bits(in_batches_of(size), whole)) << size;
    }
  }
}

TEST_P(AttentionBits, DoNotDependOnTheThreads) {
  for (const Shape& shape : {Shape{2, 17000, 2, 1, 32}, Shape{70, 1100, 3, 3, 32}}) {
    Scene scene(shape);
    const Floats expected = scene.run(context(), scene.call());
    for (const unsigned threads : {1U, 3U, 11U}) {
      Context other = Context::create({threads, GetParam()}).value();
      EXPECT_TRUE(same_bits(scene.run(other, scene.call()), expected)) << threads;
    }
  }
}

TEST_P(AttentionBits, AreThoseOfAMaskThatHidesTheSameKeys) {
  Scene scene({20, 700});
  Attention call = scene.call();
  call.window = 300;
  const Floats expected = scene.run(context(), call);
  Floats mask(20 * 700, hidden);
  for (std::size_t token = 0; token < 20; ++token) std::fill_n(&mask[token * 701 + 381], 300, 0.0F);
  call.causal = false, call.window = 0;
  call.mask = MatrixView{mask.data(), 20, 700};
  EXPECT_TRUE(same_bits(scene.run(context(), call), expected));
}

/// Moves a cache into pages that lie in reverse order, each as [head][row]. Gaps hold NaNs.
CacheView paged(const Cache& cache, std::size_t rows, std::vector<std::byte>& memory) {
  CacheView view = cache.shape;
  const std::size_t head_size = cache.row_size / view.heads;
  view.rows = rows;
  view.pages = detail::ceil_div(cache.shape.rows, rows);
  view.row_stride = head_size + 3;
  view.head_stride = rows * view.row_stride;
  memory.assign(view.pages * view.heads * view.head_stride, std::byte{0xFF});
  for (std::size_t i = 0; i < cache.shape.rows * view.heads; ++i) {
    const std::size_t key = i / view.heads, page = view.pages - 1 - key / rows;
    std::memcpy(&memory[(page * view.heads + i % view.heads) * view.head_stride +
                        key % rows * view.row_stride],
                &cache.bytes[i * head_size], head_size);
  }
  view.bytes = memory;
  return view;
}

TEST_P(AttentionBits, DoNotDependOnThePages) {
  Scene scene({3, 650, 4, 2, 64, 32, Format::Q8_0, Format::BF16});
  Attention call = scene.call();
  call.window = 400;
  const Floats expected = scene.run(context(), call);
  for (const std::size_t rows : {1U, 16U, 100U, 1000U}) {
    std::vector<std::byte> k, v;
    call.k = paged(scene.k, rows, k);
    call.v = paged(scene.v, rows, v);
    call.k.page_stride = call.k.heads * call.k.head_stride;
    call.v.page_stride = call.v.heads * call.v.head_stride;
    std::vector<std::int32_t> table(call.k.pages);
    for (std::size_t i = 0; i < table.size(); ++i)
      table[i] = (i + 1) * rows <= 248 ? Sequence::no_page
                                       : static_cast<std::int32_t>(table.size() - 1 - i);
    const Sequence sequence{3, 650, table};
    call.sequences = {&sequence, 1};
    EXPECT_TRUE(same_bits(scene.run(context(), call), expected)) << rows;
  }
}

TEST_P(AttentionBits, DoNotDependOnOtherSequences) {
  for (const std::size_t longest : {4U, 90U}) {
    Scene scene({longest + 3, 4 * 600});
    const Sequence sequences[]{{1, 600}, {longest, 513}, {0, 0}, {2, 2}};
    Attention call = scene.call();
    call.k.rows = call.v.rows = 600;
    call.k.pages = call.v.pages = 4;
    call.sequences = sequences;
    const Floats together = scene.run(context(), call);

    std::fill(scene.y.begin(), scene.y.end(), 0.0F);
    for (std::size_t page = 0, row = 0; page < 4; row += sequences[page++].tokens) {
      const auto own = [&](const Cache& cache) {
        CacheView view = cache.view();
        view.bytes = view.bytes.subspan(page * 600 * cache.row_size);
        view.rows = sequences[page].keys;
        return view;
      };
      const std::size_t tokens = sequences[page].tokens;
      ASSERT_OK(attend(context(), {scene.q_rows(row, tokens), own(scene.k), own(scene.v),
                                   scene.y_rows(row, tokens)}));
    }
    EXPECT_TRUE(same_bits(scene.y, together));
  }
}

TEST_P(AttentionBits, AreThoseOfATaskWhoseSequenceGrows) {
  Scene scene({1, 1300});
  Sequence sequence{1, 0};
  Attention call = scene.call();
  call.sequences = {&sequence, 1};
  const AttentionTask task = AttentionTask::create(call, {4, GetParam()}).value();
  std::vector<std::byte> memory(task.workspace_bytes() + 1, std::byte{0xFF});
  const auto workspace = std::span(memory).subspan(1);
  for (const std::size_t keys : {1U, 600U, 1300U}) {
    sequence.keys = keys;
    const Floats expected = scene.run(context(), call);
    std::fill(scene.y.begin(), scene.y.end(), 0.0F);
    for (const auto phase : {&AttentionTask::prepare, &AttentionTask::compute}) {
      std::thread threads[3];
      for (unsigned i = 0; i < 3; ++i)
        threads[i] = std::thread([&, i] { ASSERT_OK((task.*phase)(workspace, i, 3)); });
      for (std::thread& thread : threads) thread.join();
    }
    EXPECT_TRUE(same_bits(scene.y, expected));
  }
}

/// The inputs are whole multiples of 1/64 from a plain generator, and so the same everywhere.
TEST_P(AttentionBits, AreTheSameOnEveryTunedInstructionSet) {
  if (GetParam() == Isa::portable)
    GTEST_SKIP() << "it fuses a product with a sum only where its target can";
  std::uint32_t state = 1, hash = 0;
  const auto plain = [&](std::size_t count) {
    Floats values(count);
    for (float& value : values)
      value =
          static_cast<float>(static_cast<int>((state = state * 1664525 + 1013904223) >> 24) - 128) /
          64;
    return values;
  };
  for (const std::size_t tokens : {1U, 9U}) {
    Scene scene({tokens, 700, 4, 2, 80, 48});
    scene.q = plain(scene.q.size());
    scene.k = Cache(Format::F16, 700, 2, 80, plain(700 * 160));
    scene.v = Cache(Format::F16, 700, 2, 48, plain(700 * 96));
    const Floats sinks = plain(4), mask = plain(tokens * 700);
    Attention call = scene.call();
    for (const float cap : {0.0F, 3.0F}) {
      call.soft_cap = cap;
      for (const float value : scene.run(context(), call))
        hash = hash * 31 + std::bit_cast<std::uint32_t>(value);
      call.sinks = sinks;
      call.mask = MatrixView{mask.data(), tokens, 700};
    }
  }
  EXPECT_EQ(hash, 2898371534U);
}

}  // namespace
}  // namespace bitmill::attention_tests
