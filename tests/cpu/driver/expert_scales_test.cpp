// Stacks whose experts have a scale each.

#include "cpu/driver/fixture.hpp"

namespace bitmill::support::expert_scales_test {
namespace {

/// Three experts of 16 rows of ones, with a common scale of 2.
struct ScaledExperts : testing::Test {
  static constexpr std::size_t n = 16, k = 32;

  Context context = *Context::create();
  std::vector<std::byte> bytes = constant_rows(3 * n, [](std::size_t) { return 1; });
  std::vector<float> scales = {0.125F, 1.5F, -0.5F};
  WeightsView w{Format::Q8_0, bytes, 3 * n, k, 0, 2, scales};
  const Matrix<> x = filled(1, k, 127);
  Matrix<> y = unwritten(2, n);

  /// Visits the last expert and the first.
  Status route(const AnyWeights& stack, std::int32_t experts = 3,
               const std::optional<AnyWeights>& gate = {}) {
    const std::int32_t ids[] = {experts - 1, 0};
    return matmul_experts(context, x.view(), {{ids, 1, 2}, static_cast<std::size_t>(experts)},
                          {{.w = stack, .y = y.view(), .gate = gate}});
  }

  void expect_rows(const Status& status, float first, float second) {
    ASSERT_OK(status);
    for (std::size_t i = 0; i < 2 * n; ++i) EXPECT_FLOAT_EQ(y.values[i], i < n ? first : second);
    y = unwritten(2, n);
  }
};

TEST_F(ScaledExperts, MultiplyWAndTheGate) {
  expect_rows(route(w), -4064, 1016);
  const WeightsView plain{Format::Q8_0, bytes, 3 * n, k};
  scales[2] = 0.25F;
  expect_rows(route(plain, 3, w), 4064.0F * 2032, 4064.0F * 1016);
}

TEST_F(ScaledExperts, AreCopiedByPacking) {
  std::vector<std::byte> memory(1 + *packed_bytes(w));
  EXPECT_EQ(memory.size(), 1 + bytes.size() + 3 * sizeof(float));
  const auto own = pack(w), misaligned = pack_into(w, std::span(memory).subspan(1));
  std::fill(scales.begin(), scales.end(), NAN);
  expect_rows(route(*own), -4064, 1016);
  expect_rows(route(*misaligned), -4064, 1016);
}

TEST_F(ScaledExperts, StayWithTheirSlices) {
  const auto check = [&](const auto& stack) {
    expect_rows(route(*slice_rows(stack, n, 2 * n), 2), -4064, 12192);
    expect_rows(route(*slice_cols(stack, 0, k)), -4064, 1016);
  };
  check(w);
  check(*pack(w));
  EXPECT_TRUE(refused(slice_rows(w, 8, n).status(), {"multiples of 16"}));
}

TEST_F(ScaledExperts, AreNeverIgnored) {
  Matrix<> all = unwritten(1, 3 * n), values = unwritten(3 * n, k), row = unwritten(1, k);
  const std::int32_t ids[] = {0};
  const auto check = [](const Status& status) {
    EXPECT_TRUE(refused(status, {"3 experts", "matmul_experts"}, StatusCode::unsupported));
  };
  const auto check_as_one_matrix = [&](const auto& stack) {
    check(matmul(context, x.view(), stack, all.view()));
    check(matmul(context, x.view(), {{.w = stack, .y = all.view()}}));
    check(gather_rows(stack, ids, row.view()));
  };
  check_as_one_matrix(w);
  check_as_one_matrix(*pack(w));
  check(dequantize(w, values.view()));

  EXPECT_TRUE(refused(route(w, 1), {"3 expert scales", "1 experts"}));
  scales[1] = INFINITY;
  EXPECT_TRUE(refused(route(w), {"expert 1", "not finite"}));
  w.rows = 32;
  EXPECT_TRUE(refused(pack(w).status(), {"32 rows", "3 expert scales"}));
  EXPECT_TRUE(untouched(all) && untouched(values) && untouched(row) && untouched(y));
}

}  // namespace
}  // namespace bitmill::support::expert_scales_test
