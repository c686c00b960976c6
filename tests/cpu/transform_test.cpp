// Weights that are stored in another order or basis than X.
#include <bit>

#include "cpu/driver/fixture.hpp"

namespace bitmill::support::transform_test {
namespace {

constexpr std::size_t n = 40, k = 512;

/// By its definition.
Matrix<> transformed(const Matrix<>& x, const InputTransform& transform) {
  const std::size_t run = std::max<std::size_t>(transform.hadamard, 1);
  Matrix<> out{x.rows, x.cols};
  for (std::size_t at = 0; at < out.values.size(); ++at) {
    const std::size_t row = at / x.cols, i = at % x.cols;
    double sum = 0;
    for (std::size_t j = i / run * run; j < (i / run + 1) * run; ++j) {
      const int from = transform.columns.empty() ? static_cast<int>(j) : transform.columns[j];
      const bool negative = (from < 0) != (std::popcount(i & j & (run - 1)) % 2 == 1);
      sum += (negative ? -1.0 : 1.0) *
             x.values[row * x.cols + static_cast<std::size_t>(from < 0 ? ~from : from)];
    }
    out.values[at] = static_cast<float>(sum / std::sqrt(static_cast<double>(run)));
  }
  return out;
}

/// Small whole numbers, which a Hadamard transform of 4, 16, 64 or 256 keeps exact.
Matrix<> whole_numbers(std::size_t m) {
  Matrix x = random_matrix(m, k, 2);
  for (float& value : x.values) value = std::round(20 * value);
  return x;
}

WeightsView with(WeightsView w, InputTransform transform) {
  w.transform = transform;
  return w;
}

using Transforms = EngineFixture;

TEST_P(Transforms, GiveTheBitsOfATransformedX) {
  const std::vector<std::int32_t> columns = random_columns(k, 1);
  for (const Format format : {Format::Q4_K, Format::F16, Format::Q8_0}) {
    const Layer layer({format, Kept::in_place}, n, k, 1);
    for (const InputTransform transform : {InputTransform{columns}, {{}, 4}, {columns, 256}}) {
      const WeightsView w = with(layer.view(), transform);
      for (const std::size_t m : {1U, 19U}) {
        const Matrix x = whole_numbers(m),
                     expected = layer.times(context(), transformed(x, transform).view());
        Matrix in_place = unwritten(m, n), packed = unwritten(m, n);
        ASSERT_OK(matmul(context(), x.view(), w, in_place.view()));
        ASSERT_OK(matmul(context(), x.view(), *pack(w), packed.view()));
        EXPECT_EQ(in_place.values, expected.values);
        EXPECT_EQ(packed.values, expected.values);
      }
    }
  }
}

TEST_P(Transforms, MayDifferBetweenTheProjectionsOfOneCall) {
  const Layer layer({Format::Q4_K, Kept::in_place}, n, k, 1);
  const std::vector<std::int32_t> first = random_columns(k, 1), second = random_columns(k, 2);
  const Matrix x = whole_numbers(3);
  Matrix a = unwritten(3, n), b = a, c = a;
  const WeightsView wa = with(layer.view(), {first}), wb = with(layer.view(), {second});
  ASSERT_OK(matmul(
      context(), x.view(),
      {{.w = wa, .y = a.view()}, {.w = layer.view(), .y = c.view()}, {.w = wb, .y = b.view()}}));
  EXPECT_EQ(a.values, layer.times(context(), transformed(x, {first}).view()).values);
  EXPECT_EQ(b.values, layer.times(context(), transformed(x, {second}).view()).values);
  EXPECT_EQ(c.values, layer.times(context(), x.view()).values);
}

INSTANTIATE_TEST_SUITE_P(, Transforms, all_isas(), testing::PrintToStringParamName());

TEST(Transform, IsUndoneWhereWeightsAreRead) {
  const Layer layer({Format::Q8_0, Kept::in_place}, n, k, 1);
  std::vector<std::int32_t> columns = random_columns(k, 1);
  const WeightsView w = with(layer.view(), {columns, 64});
  Matrix stored = unwritten(n, k), seen = stored;
  ASSERT_OK(dequantize(layer.view(), stored.view()));
  ASSERT_OK(dequantize(w, seen.view()));
  // The transform is orthonormal, so it takes the weights that X meets back to the stored ones.
  const Matrix back = transformed(seen, w.transform);
  for (std::size_t i = 0; i < back.values.size(); ++i)
    ASSERT_NEAR(back.values[i], stored.values[i], 1e-4);

  const PackedWeights rows = *slice_rows(*pack(w), 16, 16);
  std::ranges::fill(columns, 0);  // packed weights have their own copy
  const std::int32_t id = 1;
  Matrix row = unwritten(1, k);
  ASSERT_OK(gather_rows(rows, {&id, 1}, row.view()));
  EXPECT_TRUE(std::equal(row.values.begin(), row.values.end(), &seen.values[17 * k]));
}

TEST(Transform, MustFitTheWeights) {
  const Layer layer({Format::Q8_0, Kept::in_place}, n, k, 1);
  std::vector<std::int32_t> columns(k);
  const auto packing = [&](InputTransform transform) {
    return pack(with(layer.view(), transform)).status();
  };
  EXPECT_TRUE(refused(packing({{}, 24}), {"24", "power of two"}));
  EXPECT_TRUE(refused(packing({{}, 1024}), {"1024", "512"}));
  EXPECT_TRUE(refused(packing({std::span(columns).first(7)}), {"512 columns", "names 7"}));
  columns[9] = ~512;
  EXPECT_TRUE(refused(packing({columns}), {"column 512"}));

  const WeightsView w = with(layer.view(), {{}, 32});
  EXPECT_TRUE(refused(slice_cols(w, 0, 256).status(), {"transform"}, StatusCode::unsupported));
  EXPECT_TRUE(
      refused(slice_cols(*pack(w), 0, 256).status(), {"transform"}, StatusCode::unsupported));
  EXPECT_TRUE(
      refused(TernaryWeights::from_weights(w).status(), {"transform"}, StatusCode::unsupported));
}

}  // namespace
}  // namespace bitmill::support::transform_test
