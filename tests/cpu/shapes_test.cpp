// Shapes, strides, alignments and thread counts, on buffers that end at a guard page.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "cpu/kernel_fixture.hpp"
#include "gguf/writer.hpp"
#include "support/guarded_buffer.hpp"

namespace bitmill::support {
namespace {

/// Where [batch, seq] rows of `length` bytes lie in a buffer.
struct Placement {
  std::size_t batch, seq, length, stride, batch_stride;

  /// Whatever lies between the rows is all ones: a NaN, whether read as a float or as a half.
  std::vector<std::byte> scatter(std::span<const std::byte> rows) const {
    std::vector<std::byte> bytes(start(batch * seq - 1) + length, std::byte{0xFF});
    for (std::size_t row = 0; row * length < rows.size(); ++row)
      std::memcpy(&bytes[start(row)], &rows[row * length], length);
    return bytes;
  }

  std::vector<float> gather(std::span<const std::byte> bytes) const {
    std::vector<float> values(batch * seq * length / sizeof(float));
    for (std::size_t row = 0; row < batch * seq; ++row)
      std::memcpy(&values[row * length / sizeof(float)], &bytes[start(row)], length);
    return values;
  }

  template <class T>
  BatchView<T> view(T* data) const {
    return {data,
            batch,
            seq,
            length / sizeof(float),
            stride / sizeof(float),
            batch_stride / sizeof(float)};
  }

  std::size_t start(std::size_t row) const { return row / seq * batch_stride + row % seq * stride; }
};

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
      ASSERT_OK(matmul(on, x_at.view<const float>(x_buffer.floats()), w,
                       y_at.view(y_buffer.floats()), {activations}));
      const auto y = y_at.gather(y_buffer.bytes());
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

/// I2_S, whose blocks run on from row to row.
class StraddlingRows : public KernelFixture {
 protected:
  static constexpr float scale = 0.375F;

  /// The blocks and the trailer.
  static std::vector<std::byte> tensor(std::size_t n, std::size_t k) {
    auto bytes = random_weights(Format::I2_S, n, k, 1);
    bytes.resize(bytes.size() + 32, std::byte{0xFF});
    std::memcpy(&bytes[n * k / 4], &scale, sizeof scale);
    return bytes;
  }

  /// Straight from the description of the layout, unscaled.
  static int weight(std::span<const std::byte> bytes, std::size_t index) {
    const auto byte = std::to_integer<int>(bytes[index / 128 * 32 + index % 32]);
    return ((byte >> (6 - 2 * (index % 128 / 32))) & 3) - 1;
  }

  /// Whole numbers that reach 127 in every block that they can share, so that nothing is rounded.
  static std::vector<float> whole_tokens(std::size_t m, std::size_t k) {
    std::mt19937 random(2);
    std::vector<float> x(m * k);
    for (std::size_t i = 0; i < x.size(); ++i) {
      const bool peak = i % k % 16 == 0 || i % k == k - 1;
      x[i] = peak ? 127.0F : static_cast<float>(random() % 255) - 127;
    }
    return x;
  }

  static std::vector<float> exact_product(const std::vector<float>& x,
                                          std::span<const std::byte> bytes, std::size_t n,
                                          std::size_t k) {
    std::vector<float> y(x.size() / k * n);
    for (std::size_t i = 0; i < y.size(); ++i) {
      for (std::size_t col = 0; col < k; ++col)
        y[i] += x[i / n * k + col] * static_cast<float>(weight(bytes, i % n * k + col));
      y[i] *= scale;
    }
    return y;
  }

  static constexpr std::pair<std::size_t, std::size_t> shapes[] = {
      {128, 1}, {256, 77}, {12, 32}, {38, 64}, {48, 200}, {70, 448}, {6, 8640}, {3, 256}};
};

TEST_P(StraddlingRows, MultiplyExactly) {
  for (const auto& [n, k] : shapes) {
    for (const auto& [m, guard] : {std::pair{1U, Guard::after},
                                   {1U, Guard::before},
                                   {5U, Guard::after},
                                   {17U, Guard::after}}) {
      SCOPED_TRACE(testing::Message() << m << 'x' << n << 'x' << k);
      const auto bytes = tensor(n, k);
      const auto tokens = whole_tokens(m, k);
      const auto expected = exact_product(tokens, bytes, n, k);
      const GuardedBuffer x(std::as_bytes(std::span(tokens)), guard);
      const GuardedBuffer blocks({bytes.data(), n * k / 4}, guard);
      const WeightsView bare{Format::I2_S, blocks.bytes(), n, k, 0, scale};
      for (const Activations activations : both_activations) {
        const std::vector<float> blank(m * n, not_a_number);
        const GuardedBuffer y(std::as_bytes(std::span(blank)), guard);
        ASSERT_OK(matmul(context(), {x.floats(), m, k}, bare, {y.floats(), m, n}, {activations}));
        EXPECT_EQ(std::vector(y.floats(), y.floats() + m * n), expected);
        EXPECT_EQ(product({x.floats(), m, k}, {Format::I2_S, bytes, n, k}, activations), expected);
      }
    }
  }
}

TEST_P(StraddlingRows, Dequantize) {
  for (const auto& [n, k] : shapes) {
    const GuardedBuffer bytes(tensor(n, k));
    const std::size_t stride = k + 3;
    std::vector<float> out(n * stride, 7.0F);
    ASSERT_OK(dequantize({Format::I2_S, bytes.bytes(), n, k, 0, 2.0F}, {out.data(), n, k, stride}));
    for (std::size_t i = 0; i < out.size(); ++i) {
      const std::size_t row = i / stride, col = i % stride;
      ASSERT_EQ(out[i], col < k
                            ? 2 * scale * static_cast<float>(weight(bytes.bytes(), row * k + col))
                            : 7.0F);
    }
  }
}

// Enough tokens for several copies of X, whose ends fall within the sequences of a batch.
TEST_P(StraddlingRows, TakeLongBatchesInBoundedMemory) {
  const std::size_t batch = 4, seq = 25, n = 4, k = 8640;
  const auto bytes = tensor(n, k);
  const auto x = whole_tokens(batch * seq, k);
  const auto expected = exact_product(x, bytes, n, k);
  const Placement y_at{batch, seq, n * sizeof(float), (n + 1) * sizeof(float), 200 * sizeof(float)};
  const auto only_y = y_at.scatter(std::as_bytes(std::span(expected)));
  for (const Activations activations : both_activations) {
    const GuardedBuffer y(y_at.scatter({}));
    ASSERT_OK(matmul(context(), BatchView<const float>{x.data(), batch, seq, k},
                     {Format::I2_S, bytes, n, k}, y_at.view(y.floats()), {activations}));
    EXPECT_TRUE(std::equal(only_y.begin(), only_y.end(), y.bytes().begin()));
  }
  EXPECT_LE(context().scratch_bytes(), std::size_t{2} << 20);
}

TEST_P(StraddlingRows, GiveARowTheSameBitsAtEveryBatchSize) {
  if (isa() == Isa::portable) GTEST_SKIP() << "only the tuned kernels promise it";
  const std::size_t most = 70, n = 10, k = 8640;
  const auto bytes = tensor(n, k);
  const auto x = random_floats(most * k, 3);
  const WeightsView w{Format::I2_S, bytes, n, k};
  for (const Activations activations : both_activations) {
    const auto all = product({x.data(), most, k}, w, activations);
    for (const std::size_t m : {1U, 5U, 17U}) {
      const auto last = product({&x[(most - m) * k], m, k}, w, activations);
      EXPECT_TRUE(std::equal(last.begin(), last.end(), &all[(most - m) * n])) << "M = " << m;
    }
  }
}

TEST_P(StraddlingRows, MultiplyFromAFile) {
  const std::size_t experts = 2, m = 5, n = 6, k = 448;
  const auto bytes = tensor(experts * n, k);
  test::GgufWriter model;
  model.tensor("w", Format::I2_S, {k, n, experts}, bytes.size());
  std::memcpy(model.tensors[0].data.data(), bytes.data(), bytes.size());
  const std::string path = testing::TempDir() + std::to_string(std::random_device()()) + ".gguf";
  std::ofstream(path, std::ios::binary) << model.bytes();
  const auto file = GgufFile::open(path);
  std::remove(path.c_str());
  ASSERT_OK(file.status());

  const auto x = whole_tokens(m, k);
  for (std::size_t expert = 0; expert < experts; ++expert) {
    const auto w = file->weights("w", expert);
    ASSERT_OK(w.status());
    for (const Activations activations : both_activations) {
      EXPECT_EQ(product({x.data(), m, k}, *w, activations),
                exact_product(x, std::span(bytes).subspan(expert * n * k / 4), n, k));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, StraddlingRows,
                         testing::Combine(testing::Values(*format_info(Format::I2_S)), all_isas()),
                         KernelFixture::label);

}  // namespace
}  // namespace bitmill::support
