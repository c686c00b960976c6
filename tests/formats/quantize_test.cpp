#include <cmath>
#include <numeric>
#include <vector>

#include "bitmill/cpu/quantize.hpp"
#include "bitmill/formats/dequantize.hpp"
#include "support/flush_to_zero.hpp"
#include "support/random_data.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::quantize_test {
namespace {

using Floats = std::vector<float>;

constexpr std::byte untouched{0xA5};

bool needs_search(Format format) {
  using enum Format;
  return std::ranges::count(std::array{Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4},
                            format) != 0;
}

bool is_ternary(const FormatInfo& info) {
  using enum Format;
  return std::ranges::count(std::array{TQ1_0, TQ2_0, Q2_0, PQ2_0}, info.format) != 0;
}

bool is_written_in_blocks(const FormatInfo& info) {
  return info.can_quantize && info.block_weights > 1;
}

double squares_of(const Floats& values, const Floats& importance = {}) {
  double sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    sum += double{values[i]} * values[i] * (importance.empty() ? 1 : importance[i]);
  return sum;
}

Floats importance_of(std::size_t cols) {
  Floats importance = random_floats(cols, 7);
  for (float& value : importance) value = std::exp(value);
  return importance;
}

class Quantize : public testing::TestWithParam<FormatInfo> {
 protected:
  static Format format() { return GetParam().format; }

  /// Quantizes rows and decodes them again, or checks that a refusal wrote nothing. There is one
  /// row, unless the importance is shorter than the values.
  static Result<Floats> round_trip(Floats values, const Floats& importance = {}) {
    const std::size_t cols = importance.empty() ? values.size() : importance.size();
    const MatrixView<float> matrix{values.data(), values.size() / cols, cols};
    const std::vector<std::byte> blank(*row_bytes(format(), values.size()), untouched);
    auto bytes = blank;
    if (Status status = quantize(matrix, format(), bytes, {importance}); !status.ok()) {
      EXPECT_EQ(bytes, blank);
      return status;
    }
    EXPECT_TRUE(succeeded(dequantize({format(), bytes, matrix.rows, cols}, matrix)));
    return values;
  }

  /// The sum of squared errors, weighted by `judged`, after quantizing with `importance`.
  static double error(const Floats& values, const Floats& importance, const Floats& judged = {}) {
    const auto back = round_trip(values, importance);
    EXPECT_TRUE(succeeded(back.status()));
    if (!back.ok()) return NAN;
    double sum = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double difference = double{(*back)[i]} - values[i];
      sum += difference * difference * (judged.empty() ? 1 : judged[i % judged.size()]);
    }
    return sum;
  }
};

/// The formats that need no search without importance.
class QuantizeByRounding : public Quantize {};
/// The formats that take importance.
class QuantizeBySearch : public Quantize {};
class QuantizeToTrits : public Quantize {};

/// All but the formats of floats.
class QuantizeToBlocks : public Quantize {
 protected:
  static constexpr std::size_t matrix_rows = 8, matrix_cols = 512;

  /// The squared error in each row of one matrix.
  struct Comparison {
    std::size_t kind;
    std::size_t importance;  ///< Zero for none.
    std::array<double, matrix_rows> ours{}, ggml{};

    double ratio() const {
      return std::accumulate(ours.begin(), ours.end(), 0.0) /
             std::accumulate(ggml.begin(), ggml.end(), 0.0);
    }
  };

  /// No importance, and then each recorded one if the format takes it.
  static std::vector<Floats> importances_for(const FormatInfo& info) {
    std::vector<Floats> list(1);
    const auto given = read_vector<float>("importance", ".values");
    for (std::size_t at = 0; info.takes_importance && at < given.size(); at += matrix_cols)
      list.emplace_back(&given[at], &given[at] + matrix_cols);
    return list;
  }

  /// For each matrix of a file that tools/make_vectors.py wrote, with each importance.
  static std::vector<Comparison> compare_with_ggml(std::string_view file) {
    const auto values = read_vector<float>(file, ".values");
    const auto recorded = read_vector<double>(file, ".errors");
    const std::size_t rows = values.size() / matrix_cols;
    std::size_t next = 0;
    for (const FormatInfo& info : formats()) {
      if (is_written_in_blocks(info) && info.format < format())
        next += importances_for(info).size() * rows;
    }

    std::vector<Comparison> list;
    const auto importances = importances_for(GetParam());
    for (std::size_t i = 0; i < importances.size(); ++i) {
      for (std::size_t row = 0; row < rows; ++row) {
        if (row % matrix_rows == 0) list.push_back({row / matrix_rows, i});
        const float* const first = &values[row * matrix_cols];
        list.back().ours[row % matrix_rows] =
            error({first, first + matrix_cols}, importances[i], importances[i]);
        list.back().ggml[row % matrix_rows] = recorded.at(next++);
      }
    }
    EXPECT_FALSE(list.empty());
    return list;
  }
};

TEST_P(QuantizeByRounding, WritesTheBytesOfGgml) {
  const auto input = read_vector<float>(is_ternary(GetParam()) ? "ternary" : "input", ".values");
  auto expected = read_vector<std::byte>(GetParam().name, ".quantized");
  expected.push_back(untouched);

  const std::size_t rows = 4, cols = input.size() / rows, stride = cols + 3;
  std::vector<float> spaced(rows * stride, NAN);
  for (std::size_t row = 0; row < rows; ++row)
    std::copy_n(&input[row * cols], cols, &spaced[row * stride]);
  std::vector<std::byte> out(expected.size(), untouched);
  ASSERT_OK(quantize({spaced.data(), rows, cols, stride}, format(), out));
  EXPECT_EQ(out, expected);
}

TEST_P(Quantize, KeepsEmptyBlocksEmpty) {
  for (const float value : {0.0F, -0.0F, 1e-38F, -1e-45F}) {
    const auto back = round_trip(std::vector<float>(256, value));
    ASSERT_OK(back.status());
    for (const float weight : *back) ASSERT_LE(std::abs(weight), 1.01F * std::abs(value));
  }
}

TEST_P(Quantize, RefusesNonFiniteValuesUnlessItHoldsFloats) {
  for (const float value : {NAN, -INFINITY}) {
    std::vector<float> row(512, 1.0F);
    row[300] = value;
    const auto back = round_trip(row);
    if (GetParam().block_weights == 1) {
      ASSERT_OK(back.status());
      EXPECT_EQ(std::fpclassify((*back)[300]), std::fpclassify(value));
    } else {
      EXPECT_TRUE(refused(back.status(), {GetParam().name, "column 300", "NaN or infinity"}));
    }
  }
}

TEST_P(QuantizeByRounding, HoldsALargeValueOrRefusesIt) {
  for (const float value : {1999.0F, 6e4F, 1e5F, 1e7F, 3.4e38F}) {
    std::vector<float> row(512, 0.0F);
    row[300] = -value;
    row[301] = value / 2;
    const auto back = round_trip(row);
    if (back.ok()) {
      // Q1_0 gives every weight the mean magnitude of its block, and trits that of those they keep.
      const double sharing = format() == Format::Q1_0 ? 128 : 2;
      const bool shared = format() == Format::Q1_0 || is_ternary(GetParam());
      const double held = shared ? 1.5 * value / sharing : value;
      EXPECT_NEAR((*back)[300], -held, 0.01 * held);
    } else {
      EXPECT_GT(value, 65504.0F);
      EXPECT_TRUE(refused(back.status(), {GetParam().name, "column 300", "too large"}));
    }
  }
}

TEST_P(Quantize, WritesTheSameOnAnyThreads) {
  const std::size_t rows = 5, cols = 768, stride = cols + 1;
  const Floats values = random_floats(rows * stride, 1);
  const Floats importance = GetParam().takes_importance ? importance_of(cols) : Floats{};
  const std::size_t length = *row_bytes(format(), cols);
  std::vector<std::byte> expected(rows * length + 1, untouched);
  for (std::size_t row = 0; row < rows; ++row) {
    ASSERT_OK(quantize({&values[row * stride], 1, cols}, format(),
                       {&expected[row * length], length}, {importance}));
  }
  for (const unsigned threads : {1U, 2U, 7U}) {
    auto context = Context::create({.threads = threads});
    ASSERT_OK(context.status());
    std::vector<std::byte> out(expected.size(), untouched);
    ASSERT_OK(quantize(*context, {values.data(), rows, cols, stride}, format(), out, {importance}));
    EXPECT_EQ(out, expected) << threads << " threads";
  }
}

TEST_P(Quantize, HonoursImportanceOrRefusesIt) {
  const Floats values = random_floats(8192, 2), importance = importance_of(512);
  if (GetParam().takes_importance) {
    EXPECT_LT(error(values, importance, importance), error(values, Floats(512, 1), importance));
  } else {
    EXPECT_TRUE(refused(round_trip(values, importance).status(), {GetParam().name, "importance"},
                        StatusCode::unsupported));
  }
}

TEST_P(QuantizeToBlocks, LeavesNoMoreErrorThanGgml) {
  for (const Comparison& matrix : compare_with_ggml("search")) {
    // The margin is for the order of the sum, where both find the same blocks. With the even
    // importance they all but tie on weights far from zero.
    EXPECT_LE(matrix.ratio(), matrix.importance == 3 ? 1.01 : 1 + 1e-9)
        << "weights of kind " << matrix.kind << ", importance " << matrix.importance;
  }
}

TEST_P(QuantizeToBlocks, StaysWithinATenthOfGgmlOnAwkwardWeights) {
  for (const Comparison& matrix : compare_with_ggml("awkward")) {
    EXPECT_LE(matrix.ratio(), 1.1)
        << "weights of kind " << matrix.kind << ", importance " << matrix.importance;
    // With importance, a row's error is that of a few weights, which either may hit by luck.
    for (std::size_t row = 0; matrix.importance == 0 && row < matrix_rows; ++row)
      EXPECT_LE(matrix.ours[row], 1.1 * matrix.ggml[row]) << "kind " << matrix.kind << ", " << row;
  }
}

TEST_P(QuantizeToBlocks, HardlyNoticesANegligibleChangeOfOneWeight) {
  const Floats importance = GetParam().takes_importance ? importance_of(256) : Floats{};
  const auto values = read_vector<float>("awkward", ".values");
  ASSERT_FALSE(values.empty());
  for (std::size_t row = 0; row < values.size() / matrix_cols; ++row) {
    Floats block(&values[row * matrix_cols], &values[row * matrix_cols] + 256);
    const auto nudge = static_cast<float>(1e-6 * std::sqrt(squares_of(block) / 256));
    // Rows alternate in sign. In every other pair, the weight crosses zero.
    float& weight = block[row * 37 % 256];
    const float middle = row % 4 < 2 ? 0 : weight;
    for (const Floats& given : {Floats{}, importance}) {
      weight = middle - nudge;
      const double below = error(block, given, given);
      weight = middle + nudge;
      EXPECT_NEAR(error(block, given, given), below, 0.02 * below) << "row " << row;
    }
  }
}

TEST_P(QuantizeToBlocks, TakesABarelyNegativeWeightLikeAZero) {
  for (const float sign : {1.0F, -1.0F}) {
    Floats block(256);
    for (std::size_t k = 1; k < 256; ++k)
      block[k] = sign * (1 + static_cast<float>(37 * k % 101) / 50);
    const double with_zero = error(block, {});
    block[0] = sign * -1e-6F;
    EXPECT_NEAR(error(block, {}), with_zero, 0.02 * with_zero) << sign;
  }
}

TEST_P(QuantizeBySearch, SpendsNothingOnASpikeOfNoImportance) {
  // The unused columns are whole groups, or the spike's alone.
  for (const std::size_t unused : {32U, 1U}) {
    Floats values = random_floats(256, 10), importance(256, 1);
    for (float& value : values) value *= 0.02F;
    std::fill_n(&importance[64], unused, 0.0F);
    const double without = error(values, importance, importance);
    for (const float spike : {0.5F, 20.0F, -20.0F}) {
      values[64] = spike;
      const double with = error(values, importance, importance);
      EXPECT_LT(with, 1.2 * without) << spike << " among " << unused;
      if (format() == Format::Q2_K) continue;  // two bits lose more than this of any Gaussian
      EXPECT_LT(std::sqrt(with / squares_of(values, importance)), 0.2);
    }
  }
}

TEST_P(QuantizeToTrits, SearchesTheScale) {
  const Floats values = random_floats(16384, 11);
  EXPECT_LE(std::sqrt(error(values, {}) / squares_of(values)), 0.46);
}

TEST_P(QuantizeBySearch, HoldsConstantBlocks) {
  const double tolerance = format() == Format::MXFP4 ? 0.2 : 0.001;  // it has one bit of mantissa
  for (const float value : {0.0F, 0.37F, -0.37F, 5.0F, -1234.5F}) {
    const auto back = round_trip(Floats(256, value), importance_of(256));
    ASSERT_OK(back.status());
    for (const float weight : *back) ASSERT_NEAR(weight, value, tolerance * std::abs(value));
  }
}

TEST_P(QuantizeBySearch, HoldsTernaryWeights) {
  Floats values = random_floats(4096, 8);
  for (float& value : values) value = std::abs(value) < 0.5F ? 0 : std::copysign(0.03125F, value);
  const bool has_zero = format() != Format::IQ4_NL && format() != Format::IQ4_XS;
  EXPECT_LT(std::sqrt(error(values, importance_of(256)) / 4096),
            (has_zero ? 0.005 : 0.05) * 0.03125);
}

TEST_P(QuantizeBySearch, IsNoWorseThanZerosAtAnyMagnitude) {
  const Floats normal = random_floats(256, 3), ones(256, 1);
  for (int exponent = -150; exponent <= 12; exponent += 3) {
    Floats values = normal;
    double squares = 0;
    for (float& value : values) {
      value = std::ldexp(value, exponent);
      squares += double{value} * value;
    }
    // From here up, a half can scale even the coarsest format.
    const double limit = exponent >= -20 ? 0.15 * squares : (1 + 1e-9) * squares;
    EXPECT_LE(error(values, ones), limit) << "2^" << exponent;
    const FlushToZero flush;
    EXPECT_LE(error(values, ones), limit) << "2^" << exponent << ", flushing";
  }
}

TEST_P(QuantizeBySearch, HoldsAnOutlierOrRefusesIt) {
  const double tolerance = format() == Format::MXFP4 ? 0.2 : 0.02;
  for (const float size : {1999.0F, 6e4F, 5e5F, 9.8e5F, 4e6F, 8e6F, 2.6e8F, 2.5e38F, 3.4e38F}) {
    for (const float value : {size, -size}) {
      Floats row = random_floats(512, 4);
      row[300] = value;
      const auto back = round_trip(row, Floats(512, 1));
      if (back.ok()) {
        EXPECT_NEAR((*back)[300], value, tolerance * size);
        for (const float weight : *back) ASSERT_TRUE(std::isfinite(weight));
      } else {
        EXPECT_GT(size, needs_search(format()) ? 15 * 65504.0F : 65504.0F);
        EXPECT_TRUE(refused(back.status(), {GetParam().name, "column 300", "too large"}));
      }
    }
  }
}

TEST_P(QuantizeBySearch, TakesEqualImportanceOfAnySizeAlike) {
  const Floats values = random_floats(2048, 5);
  const double plain = error(values, Floats(256, 1));
  for (const float value : {0.0F, -0.0F, 1e-44F, 3e38F})
    EXPECT_NEAR(error(values, Floats(256, value)), plain, 1e-3 * plain) << value;
}

TEST_P(QuantizeBySearch, StillFitsWeightsOfNoImportance) {
  const Floats values = random_floats(2048, 6);
  Floats importance(256, 0);
  importance[40] = importance[200] = 1;
  EXPECT_LT(error(values, importance), 2 * error(values, Floats(256, 1)));
}

auto formats_where(bool (*wanted)(const FormatInfo&)) {
  std::vector<FormatInfo> list;
  std::ranges::copy_if(formats(), std::back_inserter(list), wanted);
  return testing::ValuesIn(list);
}

bool is_written(const FormatInfo& info) { return info.can_quantize; }
bool is_rounded(const FormatInfo& info) { return info.can_quantize && !needs_search(info.format); }
bool is_searched(const FormatInfo& info) { return info.takes_importance; }

INSTANTIATE_TEST_SUITE_P(All, Quantize, formats_where(is_written),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(All, QuantizeByRounding, formats_where(is_rounded),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(All, QuantizeBySearch, formats_where(is_searched),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(All, QuantizeToTrits, formats_where(is_ternary),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(All, QuantizeToBlocks, formats_where(is_written_in_blocks),
                         testing::PrintToStringParamName());

TEST(QuantizeWithoutImportance, FavoursLargeWeightsInQ6K) {
  Floats values = random_floats(8192, 9);
  for (std::size_t i = 0; i < values.size(); i += 16) values[i] *= 4;
  const auto error_of_large = [&](const Floats& importance) {
    std::vector<std::byte> bytes(*row_bytes(Format::Q6_K, values.size()));
    Floats back(values.size());
    EXPECT_TRUE(
        succeeded(quantize({values.data(), 1, values.size()}, Format::Q6_K, bytes, {importance})));
    EXPECT_TRUE(succeeded(
        dequantize({Format::Q6_K, bytes, 1, back.size()}, {back.data(), 1, back.size()})));
    double sum = 0;
    for (std::size_t i = 0; i < values.size(); i += 16) sum += std::pow(back[i] - values[i], 2);
    return sum;
  };
  EXPECT_LT(error_of_large({}), 0.8 * error_of_large(Floats(values.size(), 1)));
}

TEST(QuantizeErrors, NameWhatIsWrongWithTheImportance) {
  const Floats in(256);
  Floats importance(256, 1);
  const std::vector<std::byte> blank(144, untouched);
  auto out = blank;
  const auto call = [&](std::span<const float> given, std::span<std::byte> to) {
    return quantize({in.data(), 1, 256}, Format::Q4_K, to, {.importance = given});
  };
  EXPECT_TRUE(refused(call({importance.data(), 255}, out), {"importance", "255", "256"}));
  EXPECT_TRUE(refused(call(importance, std::as_writable_bytes(std::span(importance))),
                      {"overlaps the importance"}));
  importance[17] = -1e-45F;
  EXPECT_TRUE(refused(call(importance, out), {"column 17", "negative"}));
  for (const float value : {NAN, INFINITY, -INFINITY}) {
    importance[17] = value;
    EXPECT_TRUE(refused(call(importance, out), {"column 17", "not finite"}));
  }
  EXPECT_EQ(out, blank);
}

TEST(QuantizeErrors, OnThreadsNameTheFirstBadValueAndWriteNothing) {
  auto context = Context::create({.threads = 4});
  ASSERT_OK(context.status());
  Floats in(64 * 256, 1);
  const std::vector<std::byte> blank(64 * 144, untouched);
  auto out = blank;
  const auto call = [&] { return quantize(*context, {in.data(), 64, 256}, Format::Q4_K, out); };
  in.back() = NAN;
  EXPECT_TRUE(refused(call(), {"row 63, column 255", "NaN"}));
  in[20 * 256 + 9] = 1e9F;
  EXPECT_TRUE(refused(call(), {"row 20, column 9", "too large"}));
  EXPECT_EQ(out, blank);

  ASSERT_OK(quantize(*context, {nullptr, 3, 0}, Format::Q4_K, {}));
  const Context taken = *std::move(context);
  EXPECT_TRUE(refused(call(), {"moved from"}));
}

TEST(QuantizeErrors, NameTheCause) {
  std::vector<float> in(256);
  std::vector<std::byte> out(144);
  EXPECT_TRUE(refused(quantize({in.data(), 1, 256}, Format::IQ3_S, out), {"IQ3_S", "not supported"},
                      StatusCode::unsupported));
  EXPECT_TRUE(refused(quantize({in.data(), 1, 256}, Format::Q8_0, out), {"272", "144"}));
  EXPECT_TRUE(refused(quantize({in.data(), 1, 40}, Format::Q4_0, out), {"32", "40"}));
  EXPECT_TRUE(
      refused(quantize({in.data(), 1, 32}, Format::Q4_0, std::as_writable_bytes(std::span(in))),
              {"overlaps"}));
  ASSERT_OK(quantize({nullptr, 0, 32}, Format::Q4_0, {}));
}

}  // namespace
}  // namespace bitmill::support::quantize_test
