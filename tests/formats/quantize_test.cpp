#include <cmath>
#include <vector>

#include "codecs.hpp"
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

TEST_P(QuantizeByRounding, WritesTheBytesOfGgml) {
  const auto input = read_vector<float>("input", ".values");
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
      // Q1_0 gives every weight the mean magnitude of its block.
      const double held = format() == Format::Q1_0 ? 1.5 * value / 128 : value;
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

TEST_P(QuantizeBySearch, LeavesNoMoreErrorThanGgml) {
  constexpr std::size_t cols = 512, size = 8 * cols;
  const auto values = read_vector<float>("search", ".values");
  const auto given = read_vector<float>("importance", ".values");
  const Floats importances[] = {
      {}, {given.begin(), given.begin() + cols}, {given.begin() + cols, given.end()}};
  const std::size_t kinds = values.size() / size, cases = std::size(importances) * kinds;

  const auto ggml = read_vector<double>("search", ".errors");
  std::size_t next = 0;
  for (const FormatInfo& info : formats())
    next += info.takes_importance && info.format < format() ? cases : 0;
  ASSERT_LE(next + cases, ggml.size());

  for (const Floats& importance : importances) {
    for (std::size_t kind = 0; kind < kinds; ++kind, ++next) {
      const float* const first = &values[kind * size];
      // The margin is for the order of the sum, where both find the same blocks.
      EXPECT_LE(error({first, first + size}, importance, importance) / ggml[next], 1 + 1e-9)
          << "weights of kind " << kind << ", importance " << &importance - importances;
    }
  }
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
