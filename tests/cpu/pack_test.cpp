// The ways to pack, and what they refuse. The kernels' tests hold every packed product to the bits
// of the weights in place.

#include <algorithm>
#include <thread>
#include <utility>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "support/compiled_formats.hpp"
#include "support/random_data.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::pack_test {
namespace {

constexpr std::size_t m = 3, n = 53, k = 512;
constexpr PackOptions expanded{.expand_codebooks = true};

template <class Weights>
std::vector<float> product(const Weights& w, std::size_t rows = n, std::size_t cols = k) {
  std::vector<float> y(m * rows);
  auto context = Context::create();
  EXPECT_TRUE(succeeded(
      matmul(*context, {random_floats(m * cols, 1).data(), m, cols}, w, {y.data(), m, rows})));
  return y;
}

struct Pack : testing::TestWithParam<FormatInfo> {
  std::vector<std::byte> bytes = random_weights(GetParam().format, n, k, 2);
  WeightsView w{GetParam().format, bytes, n, k};
};

TEST_P(Pack, OnlyReordersTheBytes) {
  const auto packed = pack(w);
  ASSERT_OK(packed.status());
  EXPECT_EQ(*packed_bytes(w), bytes.size());
  std::vector<std::byte> copy(packed->bytes().begin(), packed->bytes().end());
  std::sort(copy.begin(), copy.end());
  std::sort(bytes.begin(), bytes.end());
  EXPECT_EQ(copy, bytes);
}

TEST_P(Pack, IsUndoneByUnpack) {
  const std::vector<std::int32_t> columns = random_columns(k, 1);
  WeightsView scaled = w;
  scaled.scale = 3;
  scaled.transform = {columns};
  const PackedWeights packed = *pack(scaled);
  std::vector<std::byte> memory(unpacked_bytes(packed));
  const WeightsView back = *unpack(packed, memory);
  EXPECT_TRUE(std::ranges::equal(back.bytes, bytes));
  EXPECT_EQ(product(back), product(scaled));
  EXPECT_TRUE(refused(unpack(packed, std::span(memory).first(9)).status(), {"got 9"}));

  const PackedWeights part = *slice_cols(*pack(w), 256, 256);
  EXPECT_EQ(product(*unpack(part, memory), n, 256), product(part, n, 256));
  EXPECT_EQ(unpack(*pack(w, expanded), memory).ok(), *packed_bytes(w, expanded) == bytes.size());
}

TEST_P(Pack, ExpandsTheCodebookFormatsAlone) {
  const std::string_view title = GetParam().name;
  const double bits = 8.0 * static_cast<double>(*packed_bytes(w, expanded)) / (n * k);
  if (title.starts_with("IQ") && title[2] != '4') {
    EXPECT_GT(*packed_bytes(w, expanded), bytes.size());
    EXPECT_LE(bits, title[2] == '1' ? 2.5 : title[2] == '2' ? 3.375 : 4.25);
  } else {
    EXPECT_EQ(*packed_bytes(w, expanded), bytes.size());
  }
}

TEST_P(Pack, OutlivesItsSource) {
  const auto expected = product(w);
  const auto packed = pack(w, expanded);
  std::fill(bytes.begin(), bytes.end(), std::byte{0});
  EXPECT_EQ(product(*packed), expected);
}

TEST_P(Pack, TakesAnyRangesFromSeveralThreads) {
  for (const PackOptions options : {PackOptions{}, expanded}) {
    std::vector<std::byte> memory(*packed_bytes(w, options), std::byte{0xAB});
    {
      std::vector<std::jthread> threads;
      for (const auto& range : {std::pair{50U, 3U}, {0U, 7U}, {7U, 0U}, {7U, 43U}})
        threads.emplace_back(
            [&, range] { ASSERT_OK(pack_rows(w, range.first, range.second, memory, options)); });
    }
    EXPECT_TRUE(std::ranges::equal(memory, pack(w, options)->bytes()));
    EXPECT_EQ(product(*packed_view(w, memory, options)), product(w));
  }
}

TEST_P(Pack, WritesTheSameBytesOnAContext) {
  auto context = Context::create({.threads = 3});
  for (const PackOptions options : {PackOptions{}, expanded})
    EXPECT_TRUE(std::ranges::equal(pack(*context, w, options)->bytes(), pack(w, options)->bytes()));
  EXPECT_TRUE(refused(pack_into(*context, w, std::span(bytes).first(100)).status(), {"100"}));
}

INSTANTIATE_TEST_SUITE_P(All, Pack, testing::ValuesIn(compiled_formats()),
                         testing::PrintToStringParamName());

TEST(Packing, KeepsRowsThatStraddleBlocksAndTheirTrailer) {
  const std::size_t rows = 24, cols = 208;
  auto bytes = random_weights(Format::I2_S, 1, rows * cols, 3);
  bytes.resize(bytes.size() + 32);
  detail::write(&bytes[rows * cols / 4], 0.5F);
  const WeightsView w{Format::I2_S, bytes, rows, cols};
  EXPECT_EQ(product(*pack(w), rows, cols), product(w, rows, cols));

  std::vector<std::byte> memory(*packed_bytes(w));
  for (std::size_t row = 0; row < rows; row += 3) ASSERT_OK(pack_rows(w, row, 3, memory));
  EXPECT_EQ(product(*packed_view(w, memory), rows, cols), product(w, rows, cols));
}

struct PackRefusals : testing::Test {
  std::vector<std::byte> bytes = random_weights(Format::Q4_0, n, k, 4);
  WeightsView w{Format::Q4_0, bytes, n, k};
  std::vector<std::byte> memory = std::vector<std::byte>(bytes.size());
};

TEST_F(PackRefusals, NameTheCauseAndWriteNothing) {
  EXPECT_TRUE(refused(pack({Format::Q4_K, bytes, 1, 288}).status(), {"288", "256"}));
  EXPECT_TRUE(refused(packed_bytes({Format{200}, bytes, 1, 32}).status(), {"200"},
                      StatusCode::unsupported));
  EXPECT_TRUE(refused(pack_into(w, std::span(memory).first(100)).status(), {"15264", "100"}));
  EXPECT_TRUE(refused(packed_view(w, std::span(memory).first(100)).status(), {"15264", "100"}));
  EXPECT_TRUE(refused(pack_into(w, bytes).status(), {"overlaps"}));
  EXPECT_TRUE(refused(pack_rows(w, 50, 4, memory), {"53 rows", "4 from row 50"}));
  EXPECT_TRUE(refused(pack_rows(w, 1, SIZE_MAX, memory), {"53 rows"}));
  EXPECT_EQ(memory, std::vector<std::byte>(bytes.size()));
}

TEST_F(PackRefusals, ProductsCheckTheirSides) {
  auto context = Context::create();
  const auto packed = pack_into(w, memory);
  const auto x = random_floats(k, 5);
  std::vector<float> y(n);
  EXPECT_TRUE(
      refused(matmul(*context, {x.data(), 1, 480}, *packed, {y.data(), 1, n}), {"480", "512"}));
  EXPECT_TRUE(refused(
      matmul(*context, {x.data(), 1, k}, *packed, {reinterpret_cast<float*>(memory.data()), 1, n}),
      {"Y overlaps W"}));
  EXPECT_TRUE(
      refused(matmul(*context, {x.data(), 1, k}, *packed, {y.data(), 1, n}, {Activations::ternary}),
              {"ternary"}, StatusCode::unsupported));
  EXPECT_EQ(which_kernel(*context, 1, *packed)->activations, Activations::int8_outliers);
}

TEST_F(PackRefusals, AMoveLeavesNoRowsBehind) {
  auto packed = pack(w);
  const PackedWeights taken = std::move(*packed);
  EXPECT_EQ(product(taken), product(w));
  EXPECT_EQ(packed->rows(), 0U);
  EXPECT_TRUE(packed->bytes().empty());
}

TEST(Packing, EmptyWeightsAreFine) {
  auto context = Context::create();
  float y = 7;
  const std::vector<float> x(32);
  ASSERT_OK(matmul(*context, {x.data(), 1, 32}, *pack({Format::Q4_0, {}, 0, 32}), {nullptr, 1, 0}));
  ASSERT_OK(matmul(*context, {nullptr, 1, 0}, *pack({Format::Q4_0, {}, 1, 0}), {&y, 1, 1}));
  EXPECT_EQ(y, 0.0F);
}

}  // namespace
}  // namespace bitmill::support::pack_test
