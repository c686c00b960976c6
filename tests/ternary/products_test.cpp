// Every ternary kernel, with each kind of activations, against plain scalar definitions.

#include <cmath>
#include <cstring>
#include <tuple>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "support/guarded_buffer.hpp"
#include "support/random_data.hpp"
#include "support/random_trits.hpp"
#include "support/ternary_reference.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::products_test {
namespace {

/// Builds the data of every kernel, whatever the sparsity.
constexpr TernaryConfig everything{.sparsity_threshold = 0};

class TernaryProducts : public OnIsa,
                        public testing::WithParamInterface<std::tuple<TernaryKernel, Isa>> {
 protected:
  void SetUp() override { start(std::get<1>(GetParam())); }

  static TernaryKernel kernel() { return std::get<0>(GetParam()); }

  /// One for each kind of activations that the kernel takes.
  static std::vector<MatmulOptions> all_options() {
    std::vector<MatmulOptions> all{{Activations::ternary, 0.5F, kernel()}};
    if (kernel() == TernaryKernel::popcount) return all;
    all.push_back({Activations::int8, 0, kernel()});
    all.push_back({Activations::f32, 0, kernel()});
    return all;
  }

  /// On buffers that end at a guard page.
  static std::vector<float> product(Context& on, std::span<const float> x, const TernaryWeights& w,
                                    const MatmulOptions& options) {
    const std::size_t m = x.size() / w.cols();
    std::vector<float> y(m * w.rows(), NAN);
    const GuardedBuffer in(std::as_bytes(x));
    const GuardedBuffer out(std::as_bytes(std::span(y)));
    EXPECT_TRUE(
        succeeded(matmul(on, {in.floats(), m, w.cols()}, w, {out.floats(), m, w.rows()}, options)));
    std::copy_n(out.floats(), y.size(), y.begin());
    return y;
  }

  void check(std::span<const float> x, const Trits& trits,
             const TernaryConfig& config = everything) {
    SCOPED_TRACE(testing::Message()
                 << x.size() / trits.cols << 'x' << trits.rows << 'x' << trits.cols);
    const auto w = trits.weights(config);
    ASSERT_OK(w.status());
    for (const MatmulOptions& options : all_options())
      EXPECT_TRUE(is_product(product(context(), x, *w, options), x, trits, options));
  }
};

TEST_P(TernaryProducts, TakeAnyK) {
  for (const std::size_t k : {1U, 3U, 31U, 32U, 33U, 129U, 515U, 640U, 3200U, 8640U}) {
    for (const std::size_t m : {1U, 5U})
      check(random_floats(m * k, 1), random_trits(19, k, 0.4, 0.3, 2));
  }
  check(random_floats(33000, 1), random_trits(17, 33000, 0.4, 0.3, 2));
}

TEST_P(TernaryProducts, TakeRaggedEdges) {
  for (const std::size_t n : {1U, 7U, 9U, 17U}) {
    for (const std::size_t m : {1U, 2U, 3U, 7U, 13U, 17U, 33U, 65U})
      check(random_floats(m * 70, 3), random_trits(n, 70, 0.4, 0, 4));
  }
  check(random_floats(600 * 40, 5), random_trits(20, 40, 0.5, 0, 6));
  check(random_floats(17 * 40, 5), random_trits(2100, 40, 0.5, 0.5, 6));
  check(random_floats(50 * 1000, 5), random_trits(40, 1000, 0.3, 0, 6));
  check(random_floats(40, 5), random_trits(151669, 40, 0.5, 0.5, 6));
}

TEST_P(TernaryProducts, SeededRandomProblems) {
  for (unsigned seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    const std::size_t m = 1 + random() % (seed % 2 == 0 ? 3 : 20), n = 1 + random() % 70,
                      k = 1 + random() % 5000;
    const Trits trits = random_trits(n, k, std::array{0.0, 0.4, 0.9, 0.99}[seed % 4],
                                     std::array{0.0, 0.5, 0.75, 0.99, 1.0}[seed % 5], seed);
    check(random_floats(m * k, seed), trits,
          {.sparsity_threshold = 0, .metadata_chunk_size = std::size_t{8} << (seed % 14)});
  }
}

TEST_P(TernaryProducts, KeepOutliersWhenAsked) {
  if (kernel() == TernaryKernel::popcount) GTEST_SKIP() << "it takes only trits";
  const MatmulOptions options{Activations::int8_outliers, 0, kernel()};
  for (const std::size_t k : {15U, 33U, 640U, 2100U}) {
    const Trits trits = random_trits(37, k, 0.4, 0.3, 1);
    const auto w = trits.weights(everything);
    for (const unsigned period : {5U, 80U}) {
      for (const std::size_t m : {1U, 35U}) {
        const auto x = spiky_floats(m * k, 2, period);
        EXPECT_TRUE(is_product(product(context(), x, *w, options), x, trits, options)) << k;
      }
    }
  }
}

TEST_P(TernaryProducts, SurviveTheLargestSums) {
  Trits trits{2, 4096};
  for (std::size_t i = 0; i < trits.values.size(); ++i) trits.values[i] = i < 4096 ? 1 : -1;
  const auto w = trits.weights(everything);
  for (const MatmulOptions& options : all_options()) {
    for (const std::size_t m : {1U, 5U, 49U}) {
      for (const float sign : {1.0F, -1.0F}) {
        const auto y = product(context(), std::vector<float>(m * 4096, 127 * sign), *w, options);
        for (std::size_t i = 0; i < y.size(); ++i)
          EXPECT_EQ(y[i], (i % 2 == 0 ? 520192 : -520192) * sign);
      }
    }
  }
}

TEST_P(TernaryProducts, TakeEmptyActivations) {
  for (const float value : {0.0F, -0.0F, 1e-38F})
    check(std::vector<float>(3 * 100, value), random_trits(5, 100, 0.4, 0, 7));
}

TEST_P(TernaryProducts, ConfineANonFiniteActivationEvenWhereAllWeightsAreZero) {
  const std::size_t m = 4, n = 20, k = 99;
  for (const double empty_tiles : {0.0, 1.0}) {
    const auto w = random_trits(n, k, 0.4, empty_tiles, 8).weights(everything);
    for (const MatmulOptions& options : all_options()) {
      const auto clean = random_floats(m * k, 9);
      const auto expected = product(context(), clean, *w, options);
      for (const auto& [poison, col] : {std::pair{NAN, 5U}, {-INFINITY, 98U}}) {
        auto x = clean;
        x[2 * k + col] = poison;
        const auto y = product(context(), x, *w, options);
        for (std::size_t i = 0; i < y.size(); ++i)
          ASSERT_TRUE(i / n == 2 ? !std::isfinite(y[i]) : y[i] == expected[i]);
      }
    }
  }
}

TEST_P(TernaryProducts, EveryThreadCountGivesTheSameBits) {
  const std::size_t k = 4200;
  const auto w = random_trits(72, k, 0.6, 0.4, 10).weights(everything);
  for (const std::size_t m : {1U, 19U}) {
    const auto x = random_floats(m * k, 11);
    for (const MatmulOptions& options : all_options()) {
      const auto expected = product(context(), x, *w, options);
      for (const unsigned threads : {1U, 3U, 8U, 65U}) {
        auto on = Context::create({threads, context().isa()});
        EXPECT_EQ(product(*on, x, *w, options), expected);
      }
    }
  }
}

TEST_P(TernaryProducts, TakeStridedBatchesAtAnyAlignment) {
  const std::size_t batch = 3, seq = 2, n = 21, k = 77;
  const auto w = random_trits(n, k, 0.4, 0.2, 12).weights(everything);
  const auto x = random_floats(batch * seq * k, 13);
  const auto at = [](std::size_t row, std::size_t cols) {
    return row / seq * (seq * (cols + 3) + 5) + row % seq * (cols + 3);
  };
  const auto spaced = [&](const std::vector<float>& rows, std::size_t cols) {
    std::vector<float> out(at(batch * seq - 1, cols) + cols, NAN);
    for (std::size_t i = 0; i < rows.size(); ++i) out[at(i / cols, cols) + i % cols] = rows[i];
    return std::vector(std::as_bytes(std::span(out)).begin(), std::as_bytes(std::span(out)).end());
  };

  const GuardedBuffer in(spaced(x, k), Guard::after, 1);
  for (const MatmulOptions& options : all_options()) {
    const GuardedBuffer out(spaced({}, n), Guard::after, 3);
    ASSERT_OK(matmul(context(),
                     BatchView<const float>{in.floats(), batch, seq, k, k + 3, at(seq, k)}, *w,
                     {out.floats(), batch, seq, n, n + 3, at(seq, n)}, options));
    EXPECT_TRUE(std::ranges::equal(out.bytes(), spaced(product(context(), x, *w, options), n)));
  }
}

TEST_P(TernaryProducts, SumTheCallersPlanesByThePopcountFormula) {
  const std::size_t n = 37, k = 4500, words = TernaryConfig::k_words(k);
  const Trits b = random_trits(n, k, 0.4, 0.3, 14);
  const auto w = b.weights(everything);
  const std::array b_planes{b.plane(1), b.plane(-1)};

  for (const std::size_t m : {1U, 9U}) {
    const Trits a = random_trits(m, k, 0.3, 0, 15);
    const std::array a_planes{a.plane(1), a.plane(-1)};
    std::vector<std::int32_t> expected(m * n);
    for (std::size_t i = 0; i < m * n * words * 4; ++i) {
      const std::size_t x_sign = i % 2, w_sign = i / 2 % 2, word = i / 4 % words,
                        element = i / 4 / words;
      const int count = std::popcount(a_planes[x_sign][element / n * words + word] &
                                      b_planes[w_sign][element % n * words + word]);
      expected[element] += x_sign == w_sign ? count : -count;
    }
    std::vector<std::int32_t> sums(m * n, 12345);
    ASSERT_OK(matmul_sums(context(), {a_planes[0], a_planes[1], m, k}, *w, {sums.data(), m, n},
                          kernel()));
    EXPECT_EQ(sums, expected);
  }
}

TEST_P(TernaryProducts, ScratchIsTheRoundedActivationsAndTwoMegabytesAThread) {
  const std::size_t m = 600, k = 8192;
  const auto w = random_trits(1, k, 0.4, 0.8, 16).weights(everything);
  for (const MatmulOptions& options : all_options()) {
    auto on = Context::create({1, context().isa()});
    product(*on, std::vector<float>(m * k), *w, options);
    EXPECT_LE(on->scratch_bytes(),
              (options.activations == Activations::f32 ? 0 : m * k * 115 / 100) + (2U << 20));
  }
}

INSTANTIATE_TEST_SUITE_P(
    All, TernaryProducts,
    testing::Combine(testing::Values(TernaryKernel::dense, TernaryKernel::popcount,
                                     TernaryKernel::plane_skipping, TernaryKernel::index_lists,
                                     TernaryKernel::tables),
                     all_isas()),
    [](const auto& test) {
      return std::string(name(std::get<0>(test.param)))
          .append("_")
          .append(name(std::get<1>(test.param)));
    });

}  // namespace
}  // namespace bitmill::support::products_test
