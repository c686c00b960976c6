// Activations::int8_outliers against its scalar definition, and against what it is for.

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "cpu/kernel_fixture.hpp"
#include "support/outlier_rule.hpp"

namespace bitmill::support::outliers_test {
namespace {

constexpr std::array keeping{Activations::int8_outliers};

class Outliers : public KernelFixture {
 public:
  static auto cases() {
    auto blocks = compiled_formats();
    std::erase_if(blocks, [](const FormatInfo& info) { return !info.rounds_x; });
    return testing::Combine(testing::ValuesIn(blocks), all_isas());
  }
};

TEST_P(Outliers, KeepOutliersWithTheSameBitsInEveryKernel) {
  const std::size_t most = 30, n = 70, k = fit(1100);
  const auto bytes = random_weights(info().format, n, k, 1);
  const WeightsView w{info().format, bytes, n, k};
  auto x = spiky_floats(most * k, 2);
  std::copy_n(random_floats(k, 3).begin(), k, &x[(most - 3) * k]);  // one token has none
  const auto expected = reference::multiply({x.data(), most, k}, w, keeping[0]);
  for (const std::size_t m : {1U, 2U, 3U, 4U, 5U, 8U, 11U, 16U, 24U, 30U}) {
    EXPECT_TRUE(agrees(product({&x[(most - m) * k], m, k}, w, Activations::automatic),
                       std::span(expected).last(m * n)))
        << "M = " << m;
  }
}

TEST_P(Outliers, TakeTheWorstTokens) {
  const std::size_t n = 17, k = 768;
  const auto normal = random_floats(k, 1);
  const std::function<float(std::size_t)> tokens[] = {
      [&](std::size_t i) {
        return normal[i] * (i % 32 == 3 ? 500.0F : 1);
      },  // all the room is taken
      [&](std::size_t i) { return normal[i] * (i % 11 == 0 ? 500.0F : 1); },  // more than there is
      [&](std::size_t i) { return i % 32 < 3 ? 500 : normal[i]; },  // and all of them equal
      [&](std::size_t i) {
        return i % 256 < 6 ? std::pow(200.0F, static_cast<float>(i % 256 + 1)) : normal[i];
      },                                                                           // levels
      [&](std::size_t i) { return i % 23 == 0 ? std::pow(normal[i], 6.0F) : 0; },  // as after ReLU
      [&](std::size_t i) { return i == 300 ? 5.0F : 0; },
      [&](std::size_t i) { return i % 32 == 31 ? 1e30F : normal[i] * 1e-37F; }};
  std::vector<float> x;
  for (const auto& token : tokens) {
    for (std::size_t i = 0; i < k; ++i) x.push_back(token(i));
  }
  const auto bytes = random_weights(info().format, n, k, 2);
  expect_reference({x.data(), std::size(tokens), k}, {info().format, bytes, n, k}, keeping);
}

TEST_P(Outliers, ConfineANonFiniteActivationToItsRow) {
  const std::size_t n = 5, k = 512;
  const auto bytes = random_weights(info().format, n, k, 1);
  const WeightsView w{info().format, bytes, n, k};
  auto x = spiky_floats(2 * k, 2);
  const auto clean = product({x.data(), 2, k}, w, keeping[0]);
  for (const float poison : {not_a_number, -INFINITY}) {
    x[k + 40] = poison;
    const auto y = product({x.data(), 2, k}, w, keeping[0]);
    for (std::size_t i = 0; i < 2 * n; ++i)
      EXPECT_TRUE(i < n ? y[i] == clean[i] : !std::isfinite(y[i]));
  }
}

INSTANTIATE_TEST_SUITE_P(All, Outliers, Outliers::cases(), KernelFixture::label);

class ManyOutliers : public KernelFixture {};

// So many that their runs cannot all be kept, and are sorted anew for the next rows.
TEST_P(ManyOutliers, TakeBoundedMemory) {
  for (const auto& [m, n, k] : {std::array<std::size_t, 3>{2, 70, 131072}, {40, 140, 8192}}) {
    const auto bytes = random_weights(info().format, n, k, 1);
    auto x = random_floats(m * k, 2);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] *= (i + i / k) % 32 == 0 ? 1000.0F : 1.0F;
    expect_reference({x.data(), m, k}, {info().format, bytes, n, k}, keeping);
    EXPECT_LE(context().scratch_bytes(),
              m * k * 23 / 10 + context().threads() * (std::size_t{2} << 20));
  }
}

INSTANTIATE_TEST_SUITE_P(All, ManyOutliers,
                         testing::Combine(testing::Values(*format_info(Format::Q4_K)), all_isas()),
                         KernelFixture::label);

TEST(OutlierRule, LeavesGaussianValuesAndSparseOnesAlone) {
  auto x = random_floats(std::size_t{256} * 400, 1);
  for (std::size_t i = x.size() / 2; i < x.size(); ++i) x[i] = i % 16 == 0 ? 1 + std::abs(x[i]) : 0;
  for (const std::size_t block : {32U, 256U}) {
    for (std::size_t at = 0; at < x.size(); at += block)
      ASSERT_EQ(split_outliers(std::span(x).subspan(at, block)).outliers,
                std::vector<float>(block));
  }
}

/// Of the default and of `int8`: the root mean square of each token's relative error.
std::array<double, 2> errors_on_states(const char* model, Format format) {
  const std::size_t m = 64, n = 64, k = 1536;
  const auto x = recorded_states(BITMILL_TEST_DATA, model, m * k);
  std::vector<std::byte> bytes(n * *row_bytes(format, k));
  quantize({random_floats(n * k, 1).data(), n, k}, format, bytes).require();
  Context context = *Context::create();
  const auto product = [&](Activations activations) {
    std::vector<float> y(m * n);
    matmul(context, {x.data(), m, k}, {format, bytes, n, k}, {y.data(), m, n}, {activations})
        .require();
    return y;
  };
  const auto exact = product(Activations::f32);
  const auto error_of = [&](const std::vector<float>& y) {
    double total = 0;
    for (std::size_t t = 0; t < m; ++t) {
      double lost = 0, size = 0;
      for (std::size_t i = t * n; i < (t + 1) * n; ++i) {
        lost += std::pow(y[i] - exact[i], 2);
        size += std::pow(exact[i], 2);
      }
      total += lost / size;
    }
    return std::sqrt(total / m);
  };
  return {error_of(product(Activations::automatic)), error_of(product(Activations::int8))};
}

// Gaussian X is left with an error of 0.7% in blocks of 256, and of 0.54% in blocks of 32. These
// states have 1.0% and 0.6%, where plain rounding leaves them 1.8% and 0.8%.
TEST(RealStates, KeepTheirError) {
  for (const char* model : {"gpt2", "smollm2"}) {
    for (const auto& [format, bound] : {std::pair{Format::Q4_K, 0.011}, {Format::Q8_0, 0.0065}}) {
      const auto [kept, plain] = errors_on_states(model, format);
      EXPECT_LT(kept, bound) << model << ' ' << name(format);
      EXPECT_GT(plain, 1.2 * bound) << model << ' ' << name(format);
    }
  }
}

}  // namespace
}  // namespace bitmill::support::outliers_test
