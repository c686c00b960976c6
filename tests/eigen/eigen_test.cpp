#include "bitmill/bitmill.hpp"

#include <bitmill/eigen.hpp>
#include <vector>

#include "support/test_helpers.hpp"

namespace bitmill::support {
namespace {

using Eigen::Dynamic;
using Eigen::MatrixXf;
using Eigen::VectorXf;
template <class T>
using RowMatrix = Eigen::Matrix<T, Dynamic, Dynamic, Eigen::RowMajor>;
using Strides = Eigen::Stride<Dynamic, Dynamic>;
using StridedMap = Eigen::Map<RowMatrix<float>, 0, Strides>;

// None is a multiple of the tile that copies go by, but K, which the format needs.
constexpr Eigen::Index m = 19, n = 37, k = 64;

template <class Y>
concept Writable = requires(Context& context, const MatrixXf& x, const WeightsView& w, Y&& y) {
  matmul(context, x, w, std::forward<Y>(y));
};
static_assert(Writable<MatrixXf&> && Writable<Eigen::Block<MatrixXf>>);
static_assert(!Writable<const MatrixXf&> && !Writable<Eigen::Map<const MatrixXf>> &&
              !Writable<Eigen::MatrixXd&>);

class EigenMatmul : public OnIsa {
 protected:
  void SetUp() override {
    start(Isa::portable);
    ASSERT_OK(quantize(*as_view(floats), Format::Q8_0, bytes));
    ASSERT_OK(matmul(context(), *as_view(x), w, *as_view(expected)));
    ASSERT_LT((expected - x * floats.transpose()).norm(), 0.02F * expected.norm());
  }

  /// The memory for copies that products have taken so far.
  std::size_t copied() { return detail::ContextAccess::state(context())->staging.size(); }

  const RowMatrix<float> floats = RowMatrix<float>::Random(n, k);
  RowMatrix<float> x = RowMatrix<float>::Random(m, k);
  RowMatrix<float> expected{m, n};
  RowMatrix<float> y = RowMatrix<float>::Zero(m, n);
  std::vector<std::byte> bytes = std::vector<std::byte>(n * *row_bytes(Format::Q8_0, k));
  const WeightsView w{Format::Q8_0, bytes, n, k};
};

TEST_F(EigenMatmul, CopiesNoRowMajorMatrixMapOrBlock) {
  ASSERT_OK(matmul(context(), x, w, y));
  EXPECT_TRUE(y == expected);

  RowMatrix<float> wide = RowMatrix<float>::Constant(m + 2, n + 5, -7);
  const Eigen::Map<const RowMatrix<float>> map(x.data(), m, k);
  ASSERT_OK(matmul(context(), map, w, wide.block(1, 2, m, n)));
  EXPECT_TRUE(wide.block(1, 2, m, n) == expected);
  EXPECT_EQ((wide.array() == -7).count(), wide.size() - m * n);

  ASSERT_OK(matmul(context(), StridedMap(x.data(), 2, k, {3 * k, 1}), w, y.topRows(2)));
  EXPECT_TRUE(y.row(1) == expected.row(3));
  EXPECT_EQ(copied(), 0U);
}

TEST_F(EigenMatmul, CopiesNoTransposeOfColumnMajorTokens) {
  const MatrixXf columns = x.transpose();
  MatrixXf out(n, m);
  ASSERT_OK(matmul(context(), columns.transpose(), w, out.transpose()));
  EXPECT_TRUE(out.transpose() == expected);
  EXPECT_EQ(copied(), 0U);
}

TEST_F(EigenMatmul, CopiesNoVectorAndTakesItAsOneToken) {
  const VectorXf token = x.row(4);
  VectorXf column(n);
  ASSERT_OK(matmul(context(), token, w, column));
  EXPECT_TRUE(column.transpose() == expected.row(4));

  MatrixXf flat(1, n);  // column-major, but with nothing between its elements
  ASSERT_OK(matmul(context(), MatrixXf(x.row(5)), w, flat));
  EXPECT_TRUE(flat == expected.row(5));

  // With one row of W, a column of Y has an element for each token.
  VectorXf scores(m);
  ASSERT_OK(matmul(context(), x, *slice_rows(w, 3, 1), scores));
  EXPECT_TRUE(scores.isApprox(expected.col(3)));
  EXPECT_EQ(copied(), 0U);
}

TEST_F(EigenMatmul, TakesAColumnAsTokensWhereKIsOne) {
  const Eigen::half three(3.0F);
  const VectorXf tokens = x.col(0);
  VectorXf out(m);
  ASSERT_OK(matmul(context(), tokens,
                   WeightsView{Format::F16, std::as_bytes(std::span(&three, 1)), 1, 1}, out));
  EXPECT_TRUE(out == 3 * tokens);
}

TEST_F(EigenMatmul, CopiesColumnMajorMatricesIntoMemoryThatItKeeps) {
  const MatrixXf columns = x;
  MatrixXf out(m, n);
  ASSERT_OK(matmul(context(), columns, w, out));
  EXPECT_TRUE(out == expected);
  const std::size_t first = copied();
  EXPECT_GE(first, sizeof(float) * m * (k + n));

  ASSERT_OK(matmul(context(), columns, w, y));
  EXPECT_TRUE(y == expected);
  EXPECT_EQ(copied(), first);
}

TEST_F(EigenMatmul, CopiesExpressionsAndOddStrides) {
  ASSERT_OK(matmul(context(), x + x, w, y));
  EXPECT_TRUE(y == 2 * expected);

  ASSERT_OK(matmul(context(), StridedMap(x.data(), m, k, {0, 1}), w, y));
  EXPECT_TRUE(y == expected.row(0).replicate(m, 1));

  ASSERT_OK(matmul(context(), StridedMap(&x(m - 1, 0), m, k, {-k, 1}), w, y));
  EXPECT_TRUE(y == expected.colwise().reverse());

  RowMatrix<float> gaps = RowMatrix<float>::Constant(m, 2 * n, -7);
  StridedMap every_other(gaps.data(), m, n, {2 * n, 2});
  ASSERT_OK(matmul(context(), x, w, every_other));
  EXPECT_TRUE(every_other == expected);
  EXPECT_EQ((gaps.array() == -7).count(), m * n);
}

TEST_F(EigenMatmul, TakesSixteenBitFloats) {
  const RowMatrix<Eigen::half> halves = x.cast<Eigen::half>();
  Eigen::Matrix<Eigen::bfloat16, Dynamic, Dynamic> out(m, n);
  ASSERT_OK(matmul(context(), halves.cast<float>(), w, y));
  ASSERT_OK(matmul(context(), halves, w, out));
  EXPECT_TRUE(out == y.cast<Eigen::bfloat16>());
}

TEST_F(EigenMatmul, TakesEveryKindOfWeights) {
  ASSERT_OK(matmul(context(), x, *pack(w), y));
  EXPECT_TRUE(y == expected);

  y.setZero();
  ASSERT_OK(matmul<Format::Q8_0>(context(), x, w, y));
  EXPECT_TRUE(y == expected);

  const auto trits = TernaryWeights::quantize(*as_view(floats));
  const MatmulOptions int8{Activations::int8};
  ASSERT_OK(matmul(context(), *as_view(x), *trits, *as_view(expected), int8));
  ASSERT_OK(matmul(context(), x, *trits, y, int8));
  EXPECT_TRUE(y == expected);

  y.setZero();
  ASSERT_OK(matmul<DenseKernel>(context(), x, *trits, y, int8));
  EXPECT_TRUE(y == expected);
}

TEST_F(EigenMatmul, LeavesYUntouchedWhenItRefuses) {
  MatrixXf out = MatrixXf::Constant(m, n, -7);
  EXPECT_TRUE(refused(matmul(context(), MatrixXf(x.leftCols(32)), w, out), {"32", "64"}));
  EXPECT_TRUE(refused(matmul(context(), MatrixXf(x.topRows(3)), w, out), {"3", "19"}));
  EXPECT_TRUE(
      refused(matmul(context(), Eigen::Map<const MatrixXf>(nullptr, m, k), w, out), {"null"}));
  EXPECT_TRUE(refused(matmul(context(), MatrixXf::Zero(max_rows, max_cols), w, out),
                      {"cannot allocate"}, StatusCode::resource_exhausted));
  EXPECT_TRUE(refused(matmul(context(), MatrixXf::Zero(m, max_cols + 1), w, out), {"limit"}));
  EXPECT_TRUE((out.array() == -7).all());

  MatrixXf empty;
  EXPECT_TRUE(refused(matmul(context(), x, w, empty), {"Y has 0"}));
  empty.resize(0, n);
  ASSERT_OK(matmul(context(), MatrixXf(0, k), w, empty));
}

TEST_F(EigenMatmul, ViewsBorrowOrRefuse) {
  const auto block = as_view(x.block(2, 3, 4, 5));
  ASSERT_OK(block.status());
  EXPECT_EQ(block->data, &x(2, 3));
  EXPECT_EQ((std::array{block->rows, block->cols, block->stride}),
            (std::array<std::size_t, 3>{4, 5, k}));

  MatrixXf columns(3, 5);
  EXPECT_EQ(as_view(columns.col(1))->cols, 3U);
  EXPECT_TRUE(refused(as_view(columns).status(), {"3 x 5", "no row-major view"}));

  y = expected;
  ASSERT_OK(matmul(context(), *as_view(x), {{.w = w, .y = *as_view(y), .accumulate = true}}));
  EXPECT_TRUE(y == 2 * expected);
}

}  // namespace
}  // namespace bitmill::support
