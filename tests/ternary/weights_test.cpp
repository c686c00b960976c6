// Making ternary weights, and what they know of themselves.

#include <cmath>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "bitmill/gguf.hpp"
#include "support/random_data.hpp"
#include "support/random_trits.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::support::weights_test {
namespace {

std::vector<float> floats_of(const TernaryWeights& w) {
  std::vector<float> out(w.rows() * w.cols(), NAN);
  EXPECT_TRUE(succeeded(w.dequantize({out.data(), w.rows(), w.cols()})));
  return out;
}

std::vector<float> quantized(const std::vector<float>& values, std::size_t rows,
                             const TernaryConfig& config) {
  return floats_of(*TernaryWeights::quantize({values.data(), rows, values.size() / rows}, config));
}

constexpr std::array automatic_methods{Calibration::abs_mean(), Calibration::abs_max(),
                                       Calibration::percentile(99.5), Calibration::mean_std(1),
                                       Calibration::bitnet()};

TEST(TernaryWeights, GiveBackTheirPlanesScalesAndFloats) {
  for (const std::size_t k : {1U, 32U, 33U, 200U}) {
    const Trits trits = random_trits(21, k, 0.4, 0, 1);
    const auto w = trits.weights();
    ASSERT_OK(w.status());
    std::vector<std::uint32_t> plus(21 * TernaryConfig::k_words(k), ~0U);
    auto minus = plus;
    ASSERT_OK(w->to_planes(plus, minus));
    EXPECT_EQ(plus, trits.plane(1));
    EXPECT_EQ(minus, trits.plane(-1));
    EXPECT_TRUE(std::ranges::equal(w->scales(), trits.scales));
    EXPECT_EQ(floats_of(*w), trits.floats());
    EXPECT_EQ(w->sparsity(), static_cast<double>(std::ranges::count(trits.values, 0)) /
                                 static_cast<double>(21 * k));
  }
}

TEST(TernaryWeights, CalibrateARowAsDefined) {
  const std::vector<float> row{1, -2, 3, -4, 10};  // mean 4, deviation 3.16
  const auto with = [&](Calibration calibration) {
    return quantized(row, 1, {.calibration = calibration});
  };
  constexpr auto third = static_cast<float>(17.0 / 3);
  EXPECT_EQ(with(Calibration::abs_mean()), (std::vector<float>{0, 0, third, -third, third}));
  EXPECT_EQ(with(Calibration::abs_max()), (std::vector<float>{0, 0, 0, 0, 10}));
  EXPECT_EQ(with(Calibration::percentile(60)), (std::vector<float>{0, 0, 0, -7, 7}));
  EXPECT_EQ(with(Calibration::percentile(100)), (std::vector<float>{0, 0, 0, 0, 10}));
  EXPECT_EQ(with(Calibration::mean_std(0)), (std::vector<float>{0, 0, 0, 0, 10}));
  const std::vector<float> longer{1, -2, 3, -4, 10, 0, 0, -12};  // mean 4, deviation 4.27
  EXPECT_EQ(quantized(longer, 1, {.calibration = Calibration::mean_std(1.40)})[4], 11);
  EXPECT_EQ(quantized(longer, 1, {.calibration = Calibration::mean_std(1.41)})[4], 0);
  EXPECT_EQ(with(Calibration::manual(1)), (std::vector<float>{0, -4.75, 4.75, -4.75, 4.75}));
  EXPECT_EQ(quantized(row, 1, {.quantization_threshold = 3, .calibration = Calibration::bitnet()}),
            (std::vector<float>{0, 0, 0, -7, 7}));
  EXPECT_EQ(
      TernaryWeights::quantize({row.data(), 1, 5}, {.quantization_threshold = 99})->scales()[0], 1);
}

TEST(TernaryWeights, KeepTheLargestWeightsOfARow) {
  const std::vector<float> row{1, 1, -0.999F, 0}, largest{1, 1, 0, 0};
  EXPECT_EQ(quantized(row, 1, TernaryConfig::sparse_model()), largest);
  for (const Calibration& calibration :
       {Calibration::percentile(100), Calibration::mean_std(1), Calibration::mean_std(1e30)})
    EXPECT_EQ(quantized(row, 1, {.calibration = calibration}), largest);

  // In a clipped row, far more than the top half percent have the largest magnitude.
  auto clipped = random_floats(1000, 6);
  std::vector<float> at_the_limits;
  for (float& value : clipped) {
    value = std::clamp(value, -2.0F, 2.0F);
    at_the_limits.push_back(std::abs(value) == 2 ? value : 0);
  }
  EXPECT_EQ(quantized(clipped, 1, TernaryConfig::sparse_model()), at_the_limits);
}

TEST(TernaryWeights, BitNetHasOneScaleForTheTensor) {
  EXPECT_EQ(quantized({1, -2, 3, 0.5, -9, 8.5}, 2, {.calibration = Calibration::bitnet()}),
            (std::vector<float>{0, 0, 4, 0, -4, 4}));
}

TEST(TernaryWeights, ReportWhatEachCalibrationLosesOfGaussianRows) {
  const auto values = random_floats(32 * 4096, 2);
  const std::array<std::pair<double, double>, 5> expected{
      {{0.42, 0.44}, {0.99, 0.96}, {0.995, 0.98}, {0.84, 0.67}, {0.31, 0.51}}};
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const auto w =
        TernaryWeights::quantize({values.data(), 32, 4096}, {.calibration = automatic_methods[i]});
    EXPECT_NEAR(w->sparsity(), expected[i].first, 0.01) << i;
    EXPECT_NEAR(w->relative_error(), expected[i].second, 0.01) << i;
  }
}

TEST(TernaryWeights, KeepRowsThatAreAlreadyTernary) {
  for (const double zeros : {0.0, 0.4, 1.0}) {
    const auto values = random_trits(5, 333, zeros, 0, 3).floats();
    for (const Calibration& calibration : automatic_methods)
      EXPECT_EQ(quantized(values, 5, {.calibration = calibration}), values);
  }
}

TEST(TernaryWeights, ConvertBlockFormatsWithoutLoss) {
  const std::size_t n = 130, k = 512;
  const auto values = random_trits(n, k, 0.4, 0.2, 4).floats();
  for (const Format format : {Format::TQ1_0, Format::TQ2_0, Format::F16}) {
    std::vector<std::byte> bytes(n * *row_bytes(format, k));
    ASSERT_OK(quantize({values.data(), n, k}, format, bytes));
    const WeightsView view{format, bytes, n, k, 0, -0.3F};
    std::vector<float> expected(n * k);
    ASSERT_OK(dequantize(view, {expected.data(), n, k}));
    const auto w = TernaryWeights::from_weights(view);
    ASSERT_OK(w.status());
    EXPECT_EQ(floats_of(*w), expected);
  }
  EXPECT_TRUE(refused(
      TernaryWeights::from_weights({Format::TQ2_0, random_weights(Format::TQ2_0, 1, k, 5), 1, k})
          .status(),
      {"not ternary", "row 0"}));
}

TEST(TernaryWeights, ConvertI2SWhoseRowsStraddleBlocks) {
  const std::size_t n = 130, k = 192;
  Trits trits = random_trits(n, k, 0.4, 0, 4);
  trits.scales.assign(n, 0.75F);
  std::vector<std::byte> bytes(n * k / 4 + 32);
  for (std::size_t i = 0; i < n * k; ++i)
    bytes[i / 128 * 32 + i % 32] |=
        static_cast<std::byte>((trits.values[i] + 1) << (6 - i % 128 / 32 * 2));
  detail::write(&bytes[n * k / 4], 0.75F);
  const auto w = TernaryWeights::from_weights({Format::I2_S, bytes, n, k});
  ASSERT_OK(w.status());
  EXPECT_EQ(floats_of(*w), trits.floats());
}

TEST(TernaryWeights, MultiplyRealWeightsAsTheirFileDoes) {
  const auto sample = GgufFile::open(BITMILL_SAMPLE);
  ASSERT_OK(sample.status());
  const WeightsView in_place = *sample->weights("sample.I2_S");
  const auto [n, k] = std::pair{in_place.rows, in_place.cols};
  const auto converted = TernaryWeights::from_weights(in_place);
  ASSERT_OK(converted.status());

  // Whole numbers with a 127 in every block round to themselves, by the block or by the row.
  std::vector<float> x(k);
  for (std::size_t i = 0; i < k; ++i)
    x[i] = i % 128 == 0 ? 127.0F : static_cast<float>(i * 37 % 255) - 127;
  std::vector<float> expected(n);
  std::vector<float> y(n);
  auto context = Context::create();
  ASSERT_OK(matmul(*context, {x.data(), 1, k}, in_place, {expected.data(), 1, n}));
  ASSERT_OK(matmul(*context, {x.data(), 1, k}, *converted, {y.data(), 1, n}, {Activations::int8}));
  EXPECT_EQ(y, expected);

  // GPT-2's weights are near enough to Gaussian to lose about as much.
  std::vector<float> floats(n * k);
  ASSERT_OK(dequantize(*sample->weights("sample.F32"), {floats.data(), n, k}));
  const auto ternarized = TernaryWeights::quantize({floats.data(), n, k});
  EXPECT_NEAR(ternarized->sparsity(), 0.42, 0.1);
  EXPECT_NEAR(ternarized->relative_error(), 0.44, 0.1);
}

TEST(TernaryWeights, KnowTheirEmptyTiles) {
  Trits trits{20, 4200};
  trits.values[15 * 4200 + 33] = 1;
  trits.values[3 * 4200 + 2047] = -1;
  trits.values[16 * 4200 + 4199] = 1;
  const auto bitmaps = [](const TernaryWeights& w) {
    return std::vector(w.activity_bitmaps().begin(), w.activity_bitmaps().end());
  };
  using Bitmaps = std::vector<std::uint64_t>;

  const auto fine = trits.weights();
  EXPECT_EQ(fine->tile_cols(), 32U);
  EXPECT_EQ(fine->chunks(), 3U);
  EXPECT_EQ(bitmaps(*fine), (Bitmaps{0x8000'0000'0000'0002, 0, 0, 0, 0, 8}));
  EXPECT_EQ(fine->empty_tile_share(), 261.0 / 264);

  const auto coarse = trits.weights({.metadata_chunk_size = 8192});
  EXPECT_EQ(coarse->tile_cols(), 128U);
  EXPECT_EQ(bitmaps(*coarse), (Bitmaps{0x8001, 0x1'0000'0000}));

  const auto none = trits.weights({.enable_dim_metadata = false});
  EXPECT_TRUE(none->activity_bitmaps().empty());
  EXPECT_EQ(none->empty_tile_share(), fine->empty_tile_share());
}

TEST(TernaryWeights, StayWithinTheirBitsAWeight) {
  for (const std::size_t k : {640U, 2560U, 8640U}) {
    const auto bits = [&](double zeros, bool lists, double empty_tiles = 0) {
      const auto w = random_trits(64, k, zeros, empty_tiles, 6).weights();
      EXPECT_EQ(w->has_index_lists(), lists);
      return 8.0 * static_cast<double>(w->memory_bytes()) / static_cast<double>(64 * k);
    };
    EXPECT_LE(bits(0.4, false), 2.2);
    EXPECT_LE(bits(0.9, true), 4.0);
    EXPECT_LE(bits(0.77, true, 0.65), 4.0);
  }
}

TEST(TernaryWeights, RefuseBadInput) {
  const auto from = [](std::vector<std::uint32_t> plus, std::vector<std::uint32_t> minus,
                       std::vector<float> scales) {
    return TernaryWeights::from_planes(plus, minus, scales, 2, 20).status();
  };
  ASSERT_OK(from({1, 2}, {2, 1}, {1, 1}));
  EXPECT_TRUE(refused(from({1, 6}, {2, 4}, {1, 1}), {"overlap", "row 1", "column 2"}));
  EXPECT_TRUE(refused(from({1, 2}, {1U << 20, 1}, {1, 1}), {"padding", "row 0"}));
  EXPECT_TRUE(refused(from({1}, {2, 1}, {1, 1}), {"2 words", "got 1"}));
  EXPECT_TRUE(refused(from({1, 2}, {2, 1}, {1}), {"2 rows", "1 scales"}));
  EXPECT_TRUE(refused(from({1, 2}, {2, 1}, {1, NAN}), {"row 1", "not finite"}));

  const std::vector<float> values{1, 2, INFINITY, 4};
  EXPECT_TRUE(refused(TernaryWeights::quantize({values.data(), 2, 2}).status(),
                      {"infinity", "row 1", "column 0"}));
  EXPECT_TRUE(refused(TernaryWeights::quantize({values.data(), 1, 2}, {.tile_size = 3}).status(),
                      {"tile_size"}));
  const auto w = TernaryWeights::quantize({values.data(), 1, 2});
  EXPECT_TRUE(refused(w->to_planes({}, {}), {"1 words"}));
  EXPECT_TRUE(refused(w->dequantize({nullptr, 0, 2}), {"1 x 2", "0 x 2"}));
}

TEST(TernaryConfig, NamesTheFieldThatIsInvalid) {
  const auto check = [](const TernaryConfig& config, std::string_view field) {
    EXPECT_TRUE(refused(config.validate(), {field}));
  };
  for (const double share : {-0.1, 1.1, double{NAN}})
    check({.sparsity_threshold = share}, "sparsity_threshold");
  for (const std::size_t size : {0U, 48U}) check({.tile_size = size}, "tile_size");
  for (const std::size_t size : {0U, 48U, 1056U}) check({.block_size = size}, "block_size");
  for (const std::size_t size : {0U, 3000U})
    check({.metadata_chunk_size = size}, "metadata_chunk_size");
  check({.quantization_threshold = -1}, "quantization_threshold");
  check({.calibration = Calibration::manual(-1)}, "manual");
  check({.calibration = Calibration::percentile(101)}, "percentile");
  check({.calibration = Calibration::mean_std(INFINITY)}, "mean_std");
}

TEST(TernaryConfig, HasItsPresets) {
  const auto is = [](const TernaryConfig& preset, const TernaryConfig& spelled_out) {
    EXPECT_TRUE(succeeded(preset.validate()));
    EXPECT_TRUE(preset == spelled_out);
  };
  is({}, {0.8, 64, 256, true, true, 2048, {}, Calibration::abs_mean()});
  is(TernaryConfig::sparse_model(),
     {0.9, 128, 256, true, true, 4096, {}, Calibration::percentile(99.5)});
  is(TernaryConfig::dense_model(), {0.5, 64, 256, false, false, 2048, {}, Calibration::abs_mean()});
  is(TernaryConfig::rtx_5080(), {0.8, 128, 256, true, true, 2048, {}, Calibration::abs_mean()});
  is(TernaryConfig::datacenter(), {0.8, 256, 256, true, true, 2048, {}, Calibration::abs_mean()});
  EXPECT_EQ(TernaryConfig::datacenter().shared_memory_bytes(), 2048U);
  EXPECT_EQ(TernaryConfig::k_words(33), 2U);
}

}  // namespace
}  // namespace bitmill::support::weights_test
