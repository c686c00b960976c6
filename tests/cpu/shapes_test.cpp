// Shapes, strides, alignments and thread counts, on buffers that end at a guard page.

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "cpu/kernel_fixture.hpp"
#include "cpu/placement.hpp"
#include "support/guarded_buffer.hpp"

namespace bitmill::support::shapes_test {
namespace {

struct Problem {
  std::size_t batch = 1, seq, n, k;
  std::size_t padding = 0;       // elements between rows
  std::size_t misalignment = 0;  // bytes
  Guard guard = Guard::after;
  float scale = 1;
};

class Shapes : public KernelFixture {
 protected:
  static void check(Context& on, const Problem& p, unsigned seed) {
    SCOPED_TRACE(testing::Message() << p.batch << 'x' << p.seq << 'x' << p.n << 'x' << p.k << ", "
                                    << on.threads() << " threads, seed " << seed);
    const auto floats_at = [&](std::size_t cols) {
      const std::size_t stride = (cols + p.padding) * sizeof(float);
      return Placement{p.batch, p.seq, cols * sizeof(float), stride,
                       p.seq * stride + p.padding * sizeof(float)};
    };
    const std::size_t length = *row_bytes(info().format, p.k);
    const Placement w_at{1, p.n, length, length + p.padding, 0};
    const Placement x_at = floats_at(p.k);
    const Placement y_at = floats_at(p.n);

    const auto x = random_floats(p.batch * p.seq * p.k, seed);
    const GuardedBuffer x_buffer(x_at.scatter(std::as_bytes(std::span(x))), p.guard,
                                 p.misalignment);
    const GuardedBuffer w_buffer(w_at.scatter(random_weights(info().format, p.n, p.k, seed)),
                                 p.guard, p.misalignment);
    const WeightsView w{info().format, w_buffer.bytes(), p.n, p.k, w_at.stride, p.scale};

    for (const Activations activations : both_activations) {
      const GuardedBuffer y_buffer(y_at.scatter({}), p.guard, p.misalignment);
      const auto x_view = x_at.view<const float>(x_buffer.floats());
      ASSERT_OK(matmul(on, x_view, w, y_at.view(y_buffer.floats()), {activations}));
      const auto y = y_at.gather(y_buffer.bytes());
      expect_same_when_packed(on, x_view, w, activations, y, p.misalignment);
      EXPECT_TRUE(agrees(y, reference::multiply({x.data(), p.batch * p.seq, p.k}, w, activations)));
      const auto only_y = y_at.scatter(std::as_bytes(std::span(y)));
      EXPECT_EQ(std::memcmp(only_y.data(), y_buffer.bytes().data(), only_y.size()), 0)
          << "wrote between the rows of Y";
    }
  }
};

TEST_P(Shapes, RaggedEdges) {
  for (const std::size_t n : {1U, 7U, 9U, 17U}) {
    for (const std::size_t m : {1U, 17U, 33U})
      check(context(), {.seq = m, .n = n, .k = fit(283)}, 1);
  }
}

TEST_P(Shapes, RowsOfOneBlock) {
  for (const Guard guard : {Guard::after, Guard::before}) {
    for (const std::size_t m : {1U, 2U})
      check(context(), {.seq = m, .n = 300, .k = fit(1), .guard = guard}, 2);
  }
}

TEST_P(Shapes, SeededRandomProblems) {
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed * 1000 + static_cast<unsigned>(info().format));
    const auto up_to = [&](std::size_t most) { return 1 + random() % most; };
    auto on = Context::create({static_cast<unsigned>(up_to(5)), isa()});
    ASSERT_OK(on.status());
    check(*on,
          {.batch = seed % 3 == 0 ? 1 : up_to(3),
           .seq = seed % 3 == 0 ? 1 : up_to(12),
           .n = up_to(seed % 4 == 1 ? 300 : 70),
           .k = fit(up_to(1200)),
           .padding = up_to(4) - 1,
           .misalignment = seed % 2 * up_to(63),
           .guard = seed % 5 == 4 ? Guard::before : Guard::after,
           .scale = seed % 4 == 2 ? -0.3F : 1.0F},
          seed);
  }
}

// A vocabulary's worth of rows: 17 distinct ones, repeated.
TEST_P(Shapes, VeryManyRows) {
  const std::size_t n = 151669, period = 17, k = fit(1);
  const auto distinct = random_weights(info().format, period, k, 3);
  std::vector<std::byte> bytes;
  while (bytes.size() < n * info().block_bytes)
    bytes.insert(bytes.end(), distinct.begin(), distinct.end());
  bytes.resize(n * info().block_bytes);
  const GuardedBuffer buffer(bytes);

  for (const std::size_t m : {1U, 17U, 33U}) {
    const auto x = random_floats(m * k, 4);
    const auto y =
        product({x.data(), m, k}, {info().format, buffer.bytes(), n, k}, Activations::int8);
    const auto expected = reference::multiply(
        {x.data(), m, k}, {info().format, distinct, period, k}, Activations::int8);
    for (std::size_t t = 0; t < m; ++t) {
      const float* row = &y[t * n];
      EXPECT_TRUE(agrees({row, period}, std::span(expected).subspan(t * period, period)));
      EXPECT_TRUE(std::equal(row + period, row + n, row));
    }
  }
}

TEST_P(Shapes, EveryThreadCountGivesTheSameBits) {
  const std::size_t k = 8192;  // long enough for even one band of rows to be worth a thread
  const auto bytes = random_weights(info().format, 72, k, 5);
  const auto x = random_floats(3 * k, 6);
  std::vector<std::vector<float>> first;

  for (unsigned threads = 1; threads <= 65; threads += info().format == Format::Q4_0 ? 1 : 8) {
    auto on = Context::create({threads, isa()});
    ASSERT_OK(on.status());
    std::vector<std::vector<float>> results;
    for (const Activations activations : both_activations) {
      for (const std::size_t n : {16U, 72U}) {
        for (const std::size_t m : {1U, 3U}) {
          auto& y = results.emplace_back(m * n, not_a_number);
          const auto rows = std::span(bytes).first(n * *row_bytes(info().format, k));
          ASSERT_OK(matmul(*on, {x.data(), m, k}, {info().format, rows, n, k}, {y.data(), m, n},
                           {activations}));
        }
      }
    }
    if (first.empty()) first = results;
    ASSERT_EQ(results, first) << threads << " threads";  // a NaN left in Y equals nothing
  }
}

TEST_P(Shapes, ScratchIsTheRoundedActivationsAndTwoMegabytesAThread) {
  const std::size_t m = 600, n = 1, k = 4096;
  const auto bytes = random_weights(info().format, n, k, 7);
  const std::vector<float> x(m * k);
  const std::size_t per_thread = std::size_t{2} << 20;

  product({x.data(), m, k}, {info().format, bytes, n, k}, Activations::f32);
  EXPECT_LE(context().scratch_bytes(), context().threads() * per_thread);
  // A byte an activation, and up to 0.55 more for scales and sums.
  product({x.data(), m, k}, {info().format, bytes, n, k}, Activations::int8);
  EXPECT_LE(context().scratch_bytes(), m * k * 155 / 100 + context().threads() * per_thread);
}

INSTANTIATE_TEST_SUITE_P(All, Shapes, KernelFixture::cases(), KernelFixture::label);

}  // namespace
}  // namespace bitmill::support::shapes_test
