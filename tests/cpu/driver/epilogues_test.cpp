// The stages of an epilogue, against formulas in doubles over the plain product.

#include <functional>
#include <limits>
#include <numbers>

#include "cpu/driver/fixture.hpp"

namespace bitmill::support::epilogues_test {
namespace {

double exactly(Nonlinearity f, double x) {
  using std::numbers::pi;
  switch (f) {
    case Nonlinearity::silu: return silu(x);
    case Nonlinearity::gelu: return x * std::erfc(-x / std::sqrt(2.0)) / 2;
    case Nonlinearity::gelu_tanh:  // 1 + tanh would lose its digits below zero
      return x / (1 + std::exp(-2 * std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case Nonlinearity::relu: return std::max(x, 0.0);
    case Nonlinearity::relu_squared: return std::pow(std::max(x, 0.0), 2);
    default: return x;
  }
}

constexpr Nonlinearity functions[] = {Nonlinearity::none, Nonlinearity::silu,
                                      Nonlinearity::gelu, Nonlinearity::gelu_tanh,
                                      Nonlinearity::relu, Nonlinearity::relu_squared};

struct Epilogues : testing::Test {
  static constexpr std::size_t k = 256;
  static constexpr MatmulOptions int8{Activations::int8};

  Context context = *Context::create({.threads = 3});

  /// With no columns the sums are zero, so the function meets the bias itself.
  std::vector<float> values_of(Nonlinearity f, const std::vector<float>& at) {
    Matrix y = unwritten(1, at.size());
    const WeightsView w{Format::Q4_0, {}, at.size(), 0};
    EXPECT_TRUE(succeeded(matmul(context, MatrixView<const float>{nullptr, 1, 0},
                                 {{.w = w, .y = y.view(), .bias = at, .nonlinearity = f}})));
    return y.values;
  }
};

TEST_F(Epilogues, FunctionsAreRightToAFewRoundings) {
  std::vector<float> at{0, 1e-30F, -1e-30F, 1e18F, -1e18F, -1e38F};
  for (int i = -12'000; i <= 12'000; ++i) at.push_back(static_cast<float>(i) * 0.00837F);
  for (const Nonlinearity f : functions) {
    const auto y = values_of(f, at);
    for (std::size_t i = 0; i < at.size(); ++i) {
      const double exact = exactly(f, at[i]);
      // Far into a tail, the rounding of exp's argument counts as often as the argument is large.
      const double tail = at[i] < 0 && exact != 0 ? std::abs(std::log(exact / at[i])) : 0;
      ASSERT_NEAR(y[i], exact, (5e-7 + 2e-7 * tail) * std::abs(exact) + 1e-35)
          << static_cast<int>(f) << " at " << at[i];
    }
  }
}

TEST_F(Epilogues, FunctionsKeepANaN) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  for (const Nonlinearity f : functions) {
    const auto y = values_of(f, {NAN, infinity});
    EXPECT_TRUE(std::isnan(y[0])) << static_cast<int>(f);
    EXPECT_EQ(y[1], infinity) << static_cast<int>(f);
  }
}

TEST_F(Epilogues, WithoutAGateTheFunctionFollowsTheBias) {
  const std::size_t m = 19, n = 300;
  const Layer layer({Format::Q4_K, Kept::packed}, n, k, 1);
  const Matrix x = random_matrix(m, k, 2), old = random_matrix(m, n, 3);
  const Matrix plain = layer.times(context, x.view());
  const auto bias = random_floats(n, 4), scales = random_floats(n, 5);
  Matrix y = old;
  ASSERT_OK(matmul(context, x.view(),
                   {{.w = layer.any(),
                     .y = y.view(),
                     .scale = 0.03F,
                     .bias = bias,
                     .accumulate = true,
                     .nonlinearity = Nonlinearity::gelu,
                     .row_scales = scales}}));
  for (std::size_t i = 0; i < m * n; ++i) {
    const double inner = double{plain.values[i]} * scales[i % n] * 0.03F + bias[i % n];
    ASSERT_NEAR(y.values[i], exactly(Nonlinearity::gelu, inner) + old.values[i],
                1e-6 * (4 + std::abs(inner)))
        << i;
  }
}

TEST_F(Epilogues, AGateHasItsOwnScalesAndBias) {
  const std::size_t m = 5, n = 277;
  const Layer up({Format::Q4_K, Kept::packed}, n, k, 1),
      gate({Format::Q8_0, Kept::in_place}, n, k, 2);
  const Matrix x = random_matrix(m, k, 3);
  const Matrix ups = up.times(context, x.view()), gates = gate.times(context, x.view());
  const auto bias = random_floats(n, 4), gate_bias = random_floats(n, 5),
             up_bias = random_floats(n, 6);
  std::vector<float> up_scales(n), gate_scales(n);  // powers of two, so that they round nothing
  for (std::size_t i = 0; i < n; ++i) {
    up_scales[i] = 1.0F / static_cast<float>(4 << i % 3);
    gate_scales[i] = 1.0F / static_cast<float>(2 << i % 5);
  }
  for (const Nonlinearity f :
       {Nonlinearity::automatic, Nonlinearity::relu_squared, Nonlinearity::clamped_silu}) {
    Matrix y = unwritten(m, n);
    ASSERT_OK(matmul(context, x.view(),
                     {{.w = up.any(),
                       .y = y.view(),
                       .scale = 2,
                       .bias = bias,
                       .gate = gate.any(),
                       .nonlinearity = f,
                       .clamp = 3,
                       .gate_bias = gate_bias,
                       .up_bias = up_bias,
                       .row_scales = up_scales,
                       .gate_scales = gate_scales}}));
    for (std::size_t i = 0; i < m * n; ++i) {
      const double u = ups.values[i] * up_scales[i % n] + up_bias[i % n];
      const double g = gates.values[i] * gate_scales[i % n] + gate_bias[i % n];
      const double low = std::min(g, 3.0);
      const double gated = f == Nonlinearity::clamped_silu
                               ? low / (1 + std::exp(-1.702 * low)) * (std::clamp(u, -3.0, 3.0) + 1)
                           : f == Nonlinearity::automatic ? silu(g) * u
                                                          : exactly(f, g) * u;
      ASSERT_NEAR(y.values[i], 2 * gated + bias[i % n], 2e-6 * (1 + std::abs(gated))) << i;
    }
  }
}

TEST_F(Epilogues, OneTensorMayHoldGateAndUpOfEachExpert) {
  const std::size_t experts = 3, n = 45, rows = experts * 2 * n;
  const auto both_bias = random_floats(rows, 3), scales = random_floats(rows, 4);
  const auto bias = random_floats(experts * n, 5);
  for (const Kind kind : kinds) {
    const Layer layer(kind, rows, k, 1);
    for (const std::size_t m : {1U, 40U}) {
      const Matrix x = random_matrix(m, k, 2);
      const Matrix plain = layer.times(context, x.view(), int8);
      std::vector<std::int32_t> ids(m);
      for (std::size_t t = 0; t < m; ++t) ids[t] = static_cast<std::int32_t>((t + 1) % experts);
      for (const GateRows layout : {GateRows::first_half, GateRows::even}) {
        Matrix y = unwritten(m, n);
        ASSERT_OK(matmul_experts(context, x.view(), {{ids.data(), m, 1}, experts},
                                 {{.w = layer.any(),
                                   .y = y.view(),
                                   .bias = bias,
                                   .gate_rows = layout,
                                   .gate_bias = both_bias,
                                   .row_scales = scales}},
                                 int8));
        for (std::size_t i = 0; i < m * n; ++i) {
          const std::size_t t = i / n, col = i % n, expert = (t + 1) % experts;
          const auto term = [&](std::size_t row) {
            row += expert * 2 * n;
            return double{plain.values[t * rows + row] * scales[row]} + both_bias[row];
          };
          const double gated = layout == GateRows::even ? silu(term(2 * col)) * term(2 * col + 1)
                                                        : silu(term(col)) * term(n + col);
          ASSERT_NEAR(y.values[i], gated + bias[expert * n + col], 1e-5 * (1 + std::abs(gated)))
              << name(kind.format) << ' ' << i;
        }
      }
    }
  }
}

TEST_F(Epilogues, ExpertsAreWeightedAndSummedInTheOrderOfTheSlots) {
  const std::size_t experts = 5, slots = 3, n = 530;
  const auto bias = random_floats(experts * n, 3);
  for (const Kind kind : {kinds[0], kinds[1], kinds[7]}) {
    const Layer layer(kind, experts * n, k, 1);
    for (const std::size_t m : {1U, 37U}) {
      const Matrix x = random_matrix(m * slots, k, 2), old = random_matrix(m, n, 4);
      Matrix weights = random_matrix(m, slots, 5);
      std::vector<std::int32_t> ids(m * slots);
      for (std::size_t i = 0; i < ids.size(); ++i) {
        const bool skipped = i % 7 == 1 || i / slots == 4;  // token 4 visits nobody
        ids[i] = skipped ? Routing::skip : static_cast<std::int32_t>(i * i % experts);
        if (skipped) weights.values[i] = NAN;
      }
      const Routing routing{{ids.data(), m, slots}, experts};
      Matrix each = unwritten(m * slots, n), sum = unwritten(m, n), added = old, biased = each;
      ASSERT_OK(
          matmul_experts(context, x.view(), routing,
                         {{.w = layer.any(), .y = each.view()},
                          {.w = layer.any(), .y = sum.view(), .expert_weights = weights.view()},
                          {.w = layer.any(), .y = biased.view(), .bias = bias},
                          {.w = layer.any(),
                           .y = added.view(),
                           .bias = bias,
                           .accumulate = true,
                           .expert_weights = weights.view()}},
                         int8));

      const auto expected = [&](const Matrix<>& results, std::size_t i) {
        float total = 0;
        for (std::size_t visit = i / n * slots; visit < (i / n + 1) * slots; ++visit) {
          const volatile float term = results.values[visit * n + i % n] * weights.values[visit];
          if (ids[visit] != Routing::skip) total += term;
        }
        return total;
      };
      for (std::size_t i = 0; i < m * n; ++i) {
        ASSERT_EQ(sum.values[i], expected(each, i)) << i;
        ASSERT_EQ(added.values[i], expected(biased, i) + old.values[i]) << i;
      }
    }
  }
}

TEST_F(Epilogues, RefuseStagesThatDoNotFitTogether) {
  const Layer layer({Format::Q4_K, Kept::in_place}, 6, k, 1);
  const Matrix x = random_matrix(2, k, 2);
  Matrix y = unwritten(2, 6);
  const std::vector<float> six(6), five(5);
  const std::int32_t ids[] = {0, 1};
  const auto with = [&](const std::function<void(Projection&)>& change, bool routed = false) {
    Projection projection{layer.any(), y.view()};
    change(projection);
    return routed ? matmul_experts(context, x.view(), {{ids, 2, 1}, 2}, {projection})
                  : matmul(context, x.view(), {projection});
  };
  const auto in_y = std::span(y.values).first(6);
  EXPECT_TRUE(refused(with([](auto& p) { p.nonlinearity = Nonlinearity{99}; }), {"99"}));
  EXPECT_TRUE(refused(with([](auto& p) { p.gate_rows = GateRows{9}; }), {"gate_rows", "9"}));
  EXPECT_TRUE(refused(with([](auto& p) { p.nonlinearity = Nonlinearity::clamped_silu; }),
                      {"needs a gate"}));
  EXPECT_TRUE(refused(
      with([](auto& p) { p.gate = p.w, p.nonlinearity = Nonlinearity::clamped_silu, p.clamp = 0; }),
      {"clamp"}));
  EXPECT_TRUE(refused(with([](auto& p) { p.gate = p.w, p.gate_rows = GateRows::even; }), {"both"}));
  EXPECT_TRUE(
      refused(with([](auto& p) { p.gate_rows = GateRows::even; }), {"Y has 6 columns", "3"}));
  EXPECT_TRUE(refused(with([](auto& p) { p.gate_rows = GateRows::even; }, true), {"share 3 rows"}));
  EXPECT_TRUE(refused(with([&](auto& p) { p.gate_bias = six; }), {"gate_bias", "no gate"}));
  EXPECT_TRUE(refused(with([&](auto& p) { p.gate_rows = GateRows::even, p.up_bias = six; }),
                      {"up_bias", "holds the gate"}));
  EXPECT_TRUE(refused(with([&](auto& p) { p.row_scales = five; }), {"row_scales has 5", "6"}));
  EXPECT_TRUE(refused(with([&](auto& p) { p.row_scales = in_y; }), {"overlaps the scales"}));
  EXPECT_TRUE(refused(with([&](auto& p) {
                        p.expert_weights = {six.data(), 2, 1};
                      }),
                      {"no experts"}));
  EXPECT_TRUE(refused(with(
                          [&](auto& p) {
                            p.expert_weights = {six.data(), 2, 3};
                          },
                          true),
                      {"2 x 3", "2 x 1"}));
  EXPECT_TRUE(untouched(y));
}

}  // namespace
}  // namespace bitmill::support::epilogues_test
