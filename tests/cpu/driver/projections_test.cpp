// Several weights over one X, their epilogues, and prepared activations.

#include <deque>
#include <span>

#include "bitmill/cpu/driver/context_state.hpp"
#include "cpu/driver/fixture.hpp"

namespace bitmill::support::projections_test {
namespace {

class Projections : public EngineFixture {};

constexpr std::size_t k = 512;

TEST_P(Projections, InMixedFormatsHaveTheBitsOfSeparateProducts) {
  for (const std::span<const Kind> some : {std::span(kinds).first(8), std::span(kinds).last(8)}) {
    std::deque<Layer> layers;
    std::vector<AnyWeights> weights;
    for (const Kind kind : some) {
      const auto seed = static_cast<unsigned>(layers.size());
      weights.push_back(layers.emplace_back(kind, 33 + 23 * seed, k, seed).any());
    }
    for (const Activations activations : {Activations::automatic, Activations::int8_outliers,
                                          Activations::int8, Activations::f32}) {
      for (const std::size_t m : {1U, 3U, 8U, 41U}) {
        Matrix x = spiky_matrix(m, k, 9);
        std::deque<Matrix<>> ys;
        std::vector<Matrix<>> expected;
        std::vector<Projection> projections;
        for (const Layer& layer : layers) {
          expected.push_back(layer.times(context(), x.view(), {activations}));
          projections.push_back(
              {layer.any(), ys.emplace_back(unwritten(m, layer.view().rows)).view()});
        }
        const auto check = [&](const AnyInput& input) {
          ASSERT_OK(matmul(context(), input, projections, {activations}));
          for (std::size_t i = 0; i < ys.size(); ++i) {
            EXPECT_EQ(ys[i].values, expected[i].values)
                << i << ' ' << name(activations) << ' ' << m;
            std::fill(ys[i].values.begin(), ys[i].values.end(), NAN);
          }
        };
        check(x.view());

        PreparedActivations prepared;
        ASSERT_OK(prepared.prepare(context(), x.view(), weights, {activations}));
        std::fill(x.values.begin(), x.values.end(), NAN);  // it owns all that it needs
        check(prepared);
      }
    }
  }
}

TEST_P(Projections, ScaleAddABiasAndAccumulate) {
  const std::size_t n = 75;
  const auto bias = random_floats(n, 3);
  for (const Kind kind : kinds) {
    const Layer layer(kind, n, k, 1);
    for (const std::size_t m : {1U, 5U, 20U}) {
      const Matrix x = random_matrix(m, k, 2);
      const Matrix plain = layer.times(context(), x.view());
      const Matrix old = random_matrix(m, n, 4);
      Matrix y = old;
      // Halving is exact, so the sums below have one right answer, fused or not.
      ASSERT_OK(matmul(
          context(), x.view(),
          {{.w = layer.any(), .y = y.view(), .scale = 0.5F, .bias = bias, .accumulate = true}}));
      for (std::size_t i = 0; i < m * n; ++i)
        ASSERT_EQ(y.values[i], plain.values[i] / 2 + bias[i % n] + old.values[i])
            << name(kind.format) << ' ' << i;
    }
  }
}

TEST_P(Projections, GateAnyKindWithAnyOther) {
  const std::size_t n = 150;
  const Matrix x = random_matrix(19, k, 3);
  const MatmulOptions int8{Activations::int8};
  for (const Kind up_kind : kinds) {
    const Layer up(up_kind, n, k, 1);
    const Matrix ups = up.times(context(), x.view(), int8);
    for (const Kind gate_kind : kinds) {
      const Layer gate(gate_kind, n, k, 2);
      const Matrix gates = gate.times(context(), x.view(), int8);
      Matrix all = unwritten(x.rows, n);
      ASSERT_OK(matmul(context(), x.view(), {{.w = up.any(), .y = all.view(), .gate = gate.any()}},
                       int8));
      for (std::size_t i = 0; i < all.values.size(); ++i) {
        const double exact = silu(gates.values[i]) * ups.values[i];
        ASSERT_NEAR(all.values[i], exact, 1e-6 * std::abs(exact) + 1e-30) << i;
      }
      for (const std::size_t m : {1U, 2U, 9U}) {
        Matrix few = unwritten(m, n);
        ASSERT_OK(matmul(context(), MatrixView<const float>{x.values.data(), m, k},
                         {{.w = up.any(), .y = few.view(), .gate = gate.any()}}, int8));
        EXPECT_TRUE(std::equal(few.values.begin(), few.values.end(), all.values.begin())) << m;
      }
    }
  }
}

// The gate's sums then wait in several turns, and its tokens are cut up otherwise than those of W.
TEST_P(Projections, GateLargeProducts) {
  for (const auto& [m, n] : {std::pair{16U, 9000U}, {600U, 530U}}) {
    const Layer up({Format::Q4_0, Kept::packed}, n, 64, 1);
    const Layer gate({Format::BF16, Kept::in_place}, n, 64, 2);
    const Matrix x = random_matrix(m, 64, 3);
    const Matrix ups = up.times(context(), x.view());
    const Matrix gates = gate.times(context(), x.view());
    Matrix y = unwritten(m, n);
    ASSERT_OK(matmul(context(), x.view(), {{.w = up.any(), .y = y.view(), .gate = gate.any()}}));
    for (std::size_t i = 0; i < y.values.size(); ++i) {
      const double exact = silu(gates.values[i]) * ups.values[i];
      ASSERT_LE(std::abs(y.values[i] - exact), 1e-6 * std::abs(exact) + 1e-30) << i;
    }
  }
}

template <class T>
void expect_halves(Context& context, float (*widen)(std::uint16_t),
                   std::uint16_t (*narrow)(float)) {
  const std::size_t n = 37;
  for (const std::size_t m : {1U, 18U}) {
    Matrix x = random_matrix(m, k, 2);
    Matrix<T> halves{m, k};
    for (std::size_t i = 0; i < m * k; ++i) {
      halves.values[i] = {narrow(x.values[i])};
      x.values[i] = widen(halves.values[i].bits);
    }
    for (const Kind kind : kinds) {
      const Layer layer(kind, n, k, 1);
      const Matrix expected = layer.times(context, x.view());
      Matrix floats = unwritten(m, n);
      Matrix<T> y{m, n, std::vector<T>(m * n, {narrow(3)})};
      ASSERT_OK(matmul(
          context, halves.view(),
          {{layer.any(), floats.view()}, {.w = layer.any(), .y = y.view(), .accumulate = true}}));
      EXPECT_EQ(floats.values, expected.values);
      for (std::size_t i = 0; i < m * n; ++i)
        ASSERT_EQ(y.values[i].bits, narrow(expected.values[i] + 3));
    }
  }
}

TEST_P(Projections, TakeAndGiveHalves) {
  expect_halves<Half>(context(), detail::half_to_float, detail::float_to_half);
  expect_halves<Bfloat16>(context(), detail::bfloat_to_float, detail::float_to_bfloat);
}

TEST_P(Projections, KeepANaNToItsRow) {
  const std::size_t n = 20;
  const Layer first({Format::Q4_K, Kept::packed}, n, k, 1);
  const Layer second({Format::Q6_K, Kept::packed}, n, k, 2);  // takes over the first's rounding
  Matrix x = random_matrix(3, k, 3);
  x.values[k + 300] = NAN;
  Matrix<> y{3, 2 * n};
  ASSERT_OK(matmul(context(), x.view(),
                   {{.w = first.any(),
                     .y = MatrixView<float>{y.values.data(), 3, n, 2 * n},
                     .gate = first.any()},
                    {second.any(), MatrixView<float>{&y.values[n], 3, n, 2 * n}}}));
  for (std::size_t i = 0; i < y.values.size(); ++i)
    EXPECT_EQ(std::isfinite(y.values[i]), i / (2 * n) != 1) << i;
}

INSTANTIATE_TEST_SUITE_P(, Projections, all_isas(), testing::PrintToStringParamName());

struct ProjectionChecks : testing::Test {
  Context context = *Context::create();
  Layer layer{{Format::Q4_K, Kept::in_place}, 8, k, 1};
  Matrix<> x = random_matrix(2, k, 2);
  Matrix<> first = unwritten(2, 8);
  Matrix<> y = unwritten(2, 8);

  /// After a projection that is in order, which must not be written either.
  Status second(const Projection& projection) {
    Status status = matmul(context, x.view(), {{layer.any(), first.view()}, projection});
    EXPECT_TRUE(untouched(first) && untouched(y));
    return status;
  }
};

TEST_F(ProjectionChecks, NameTheProjectionAndTheCause) {
  const AnyWeights w = layer.any();
  const Layer narrow({Format::Q4_K, Kept::packed}, 8, 256, 1);
  const Layer tall({Format::Q8_0, Kept::packed}, 9, k, 1);
  const std::vector<float> bias(7);
  EXPECT_TRUE(refused(second({narrow.any(), y.view()}), {"projection 1", "512", "256"}));
  EXPECT_TRUE(refused(second({tall.any(), y.view()}), {"Y has 8 columns", "9"}));
  EXPECT_TRUE(
      refused(second({w, MatrixView<float>{y.values.data(), 1, 8}}), {"X has 2 rows", "Y has 1"}));
  EXPECT_TRUE(refused(second({w, MatrixView<Half>{nullptr, 2, 8}}), {"Y", "null"}));
  EXPECT_TRUE(refused(second({.w = w, .y = y.view(), .scale = INFINITY}), {"scale"}));
  EXPECT_TRUE(refused(second({.w = w, .y = y.view(), .bias = bias}), {"bias has 7", "8"}));
  EXPECT_TRUE(refused(second({.w = w, .y = y.view(), .gate = tall.any()}), {"gate has 9", "8"}));
  EXPECT_TRUE(refused(second({.w = w, .y = y.view(), .gate = narrow.any()}), {"the gate", "256"}));
  EXPECT_TRUE(refused(second({WeightsView{Format{200}, {}, 8, k}, y.view()}), {"200"},
                      StatusCode::unsupported));
  EXPECT_TRUE(refused(matmul(context, x.view(), std::vector<Projection>(9, {w, y.view()})),
                      {"at most 8", "9"}));
}

TEST_F(ProjectionChecks, FindEveryOverlap) {
  const AnyWeights w = layer.any();
  const MatrixView<float> in_x{x.values.data(), 2, 8};
  EXPECT_TRUE(refused(second({w, first.view()}), {"overlaps a Y"}));
  EXPECT_TRUE(refused(second({w, in_x}), {"overlaps X"}));
  EXPECT_TRUE(refused(second({.w = w, .y = y.view(), .bias = std::span(first.values).first(8)}),
                      {"projection 0", "overlaps a bias"}));
  Matrix<> floats{8, k};
  const WeightsView written{compiled_like(Format::F32), std::as_bytes(std::span(floats.values)), 8,
                            k};
  EXPECT_TRUE(
      refused(second({.w = w, .y = MatrixView<float>{floats.values.data(), 2, 8}, .gate = written}),
              {"overlaps W"}));
}

TEST_F(ProjectionChecks, TakeEmptyShapes) {
  const std::vector<float> bias{1, 2, 3, 4, 5, 6, 7, 8};
  ASSERT_OK(matmul(context, x.view(), std::span<const Projection>()));
  ASSERT_OK(matmul(context, MatrixView<float>{nullptr, 0, k},
                   {{layer.any(), MatrixView<float>{nullptr, 0, 8}}}));
  ASSERT_OK(matmul(context, x.view(),
                   {{WeightsView{Format::Q4_0, {}, 0, k}, MatrixView<float>{nullptr, 2, 0}},
                    {layer.any(), first.view()}}));
  EXPECT_EQ(first.values, layer.times(context, x.view()).values);
  const WeightsView no_columns{Format::Q4_0, {}, 8, 0};
  ASSERT_OK(matmul(context, MatrixView<float>{nullptr, 2, 0},
                   {{.w = no_columns, .y = y.view(), .bias = bias, .gate = no_columns}}));
  for (std::size_t i = 0; i < 16; ++i) EXPECT_EQ(y.values[i], bias[i % 8]);
}

TEST_F(ProjectionChecks, HoldPreparedActivationsToWhatTheyWereMadeFor) {
  const Layer same({Format::Q4_K, Kept::packed}, 8, k, 3);
  const Layer other({Format::Q8_0, Kept::packed}, 8, k, 4);
  PreparedActivations prepared;
  EXPECT_TRUE(refused(matmul(context, prepared, {{layer.any(), y.view()}}), {"hold nothing"}));
  ASSERT_OK(prepared.prepare(context, x.view(), {layer.any()}));
  EXPECT_TRUE(refused(prepared.prepare(context, prepared, {layer.any()}), {"prepared already"}));
  EXPECT_TRUE(
      refused(prepared.prepare(context, first.view(), {layer.any()}), {"8 columns", "512"}));
  EXPECT_TRUE(
      refused(prepared.prepare(context, x.view(), std::vector(17, layer.any())), {"16", "17"}));
  EXPECT_TRUE(refused(matmul(context, prepared, {{other.any(), y.view()}}), {"not prepared for"}));
  EXPECT_TRUE(refused(matmul(context, prepared, {{same.any(), y.view()}}, {Activations::f32}),
                      {"not prepared for"}));
  if (context.isa() != Isa::portable) {
    auto portable = Context::create({.isa = Isa::portable});
    EXPECT_TRUE(refused(matmul(*portable, prepared, {{same.any(), y.view()}}),
                        {name(context.isa()), "portable"}));
  }
  EXPECT_TRUE(untouched(y));

  const PreparedActivations moved = std::move(prepared);
  EXPECT_EQ(moved.rows(), 2U);
  EXPECT_EQ(moved.cols(), k);
  ASSERT_OK(matmul(context, moved, {{same.any(), y.view()}}));
  EXPECT_EQ(y.values, same.times(context, x.view()).values);
}

// Zeros would round to zeros, so the second form can only have taken its codes from the first.
TEST(TokenSource, RoundedBlocksAreTakenOverAndNotRoundedAgain) {
  const auto layout_for = [](Format format) {
    const Layer layer({format, Kept::in_place}, 1, k, 1);
    detail::Plan plan;
    detail::WeightsAccess::plan(layer.any(), {supported_isas().back(), &detail::host_tuning()},
                                plan)
        .require();
    return *plan.x;
  };
  const detail::TokenLayout first = layout_for(Format::Q4_K), second = layout_for(Format::Q6_K);
  const auto x = random_floats(k, 1);
  const std::vector<float> zeros(k);
  const auto round = [](const detail::TokenLayout& layout, const std::vector<float>& floats,
                        const std::byte* rounded = nullptr, std::size_t block_bytes = 0) {
    std::vector<std::byte> token(layout.bytes(k));
    layout.prepare(
        {std::as_bytes(std::span(floats)).data(), Activations::int8, rounded, block_bytes}, k,
        token.data());
    return token;
  };
  EXPECT_EQ(round(second, zeros, round(first, x).data(), first.block_bytes), round(second, x));
}

}  // namespace
}  // namespace bitmill::support::projections_test
