// I2_S rows that start within a block.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "cpu/kernel_fixture.hpp"
#include "cpu/placement.hpp"
#include "gguf/writer.hpp"

namespace bitmill::support::straddling_test {
namespace {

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
    for (const std::size_t m : {1U, 5U, 17U, 25U}) {
      const auto last = product({&x[(most - m) * k], m, k}, w, activations);
      EXPECT_TRUE(std::equal(last.begin(), last.end(), &all[(most - m) * n])) << "M = " << m;
    }
  }
}

TEST_P(StraddlingRows, KeepOutliersExact) {
  for (const auto& [n, k] : {std::pair{48U, 200U}, {6U, 8640U}}) {
    const auto bytes = tensor(n, k);
    for (const std::size_t m : {1U, 5U, 30U}) {
      auto x = whole_tokens(m, k);
      for (std::size_t i = 0; i < x.size(); ++i) {
        if (i % k % 192 == 37) x[i] = 4000;
      }
      EXPECT_EQ(product({x.data(), m, k}, {Format::I2_S, bytes, n, k}, Activations::automatic),
                exact_product(x, bytes, n, k));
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
}  // namespace bitmill::support::straddling_test
