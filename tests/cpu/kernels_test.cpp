// Every kernel against the scalar reference, on ordinary and on hostile values.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "cpu/kernel_fixture.hpp"
#include "support/flush_to_zero.hpp"

namespace bitmill::support::kernels_test {
namespace {

class Kernels : public KernelFixture {};

TEST_P(Kernels, MatchTheReferenceAcrossPanels) {
  const std::size_t m = 27, n = 35, k = fit(2300);
  const auto bytes = random_weights(info().format, n, k, 1);
  expect_reference({random_floats(m * k, 2).data(), m, k}, {info().format, bytes, n, k});
}

TEST_P(Kernels, GiveARowTheSameBitsAtEveryBatchSize) {
  const std::size_t most = 600, n = 9, k = fit(290);
  const auto bytes = random_weights(info().format, n, k, 3);
  const auto x = random_floats(most * k, 4);
  const WeightsView w{info().format, bytes, n, k};
  for (const Activations activations : both_activations) {
    const auto all = product({x.data(), most, k}, w, activations);
    EXPECT_TRUE(agrees(all, reference::multiply({x.data(), most, k}, w, activations)));
    for (std::size_t m = 1; m <= 26; ++m) {
      const auto last = product({&x[(most - m) * k], m, k}, w, activations);
      if (isa() == Isa::portable) {
        EXPECT_TRUE(agrees(last, reference::multiply({&x[(most - m) * k], m, k}, w, activations)));
      } else {
        EXPECT_TRUE(std::equal(last.begin(), last.end(), &all[(most - m) * n])) << "M = " << m;
      }
    }
  }
}

/// A block with the scales of a random one, and each other byte chosen to maximize `score`.
template <class Score>
std::vector<std::byte> extreme_block(const FormatInfo& info, Score score) {
  auto bytes = random_weights(info.format, 1, info.block_weights, 5);
  const auto decode = [&] {
    return reference::decode_row({info.format, bytes, 1, info.block_weights}, 0);
  };
  const auto total = [&](const std::vector<reference::Block>& parts) {
    return std::transform_reduce(parts.begin(), parts.end(), 0L, std::plus(), score);
  };
  const reference::Block original = decode()[0];
  long best = total(decode());
  for (std::byte& byte : bytes) {
    std::byte kept = byte;
    for (const int value :
         {0x00, 0xFF, 0x80, 0x7F, 0x55, 0xAA, 0x0F, 0xF0, 0x01, 0xFE, 0x40, 0xC0}) {
      byte = static_cast<std::byte>(value);
      const auto parts = decode();
      if (parts[0].scale == original.scale && parts[0].offset == original.offset &&
          std::ranges::all_of(parts[0].weights, detail::is_finite) && total(parts) > best) {
        best = total(parts);
        kept = byte;
      }
    }
    byte = kept;
  }
  return bytes;
}

/// A row of `k` weights whose codes all lie as far as they can in one direction.
std::vector<std::byte> extreme_row(const FormatInfo& info, long direction, std::size_t k) {
  const auto block = extreme_block(info, [&](const reference::Block& w) {
    long sum = 0;
    for (std::size_t i = 0; i < w.codes.size(); ++i) {
      sum += 1000 * direction * w.codes[i] + static_cast<int>(std::abs(w.group_scales[i])) +
             w.group_minimums[i];
    }
    return sum;
  });
  std::vector<std::byte> bytes;
  while (bytes.size() < *row_bytes(info.format, k))
    bytes.insert(bytes.end(), block.begin(), block.end());
  return bytes;
}

/// Three tokens of one magnitude: with the signs of the codes, against them, and all positive.
std::vector<float> tokens_against(const WeightsView& w, float magnitude) {
  std::vector<float> x(3 * w.cols, magnitude);
  const std::vector<int> codes = reference::decode_row(w, 0)[0].codes;
  for (std::size_t i = 0; i < w.cols; ++i) {
    x[i] = codes[i % codes.size()] < 0 ? -magnitude : magnitude;
    x[w.cols + i] = -x[i];
  }
  return x;
}

// The largest codes meet activations of 127 with their own sign, and then with the other: what
// saturates a 16-bit product, overflows a run or negates -128.
TEST_P(Kernels, SurviveTheLargestSums) {
  for (const long direction : {1, -1}) {
    const std::size_t k = 4096;
    const auto bytes = extreme_row(info(), direction, k);
    const WeightsView w{info().format, bytes, 1, k};
    const auto x = tokens_against(w, 127);
    expect_reference({x.data(), 3, k}, w);
    expect_reference({&x[k], 1, k}, w);
  }
}

// Small activations are summed in longer runs, or scaled as 16-bit numbers. Magnitudes rise past
// the point where that must stop, and one small token must not speak for the others in its tile.
TEST_P(Kernels, SurviveTheLargestSumsOfLongRuns) {
  const std::size_t k = 256;
  const auto bytes = extreme_row(info(), 1, k);
  const WeightsView w{info().format, bytes, 1, k};
  for (int magnitude = 28; magnitude < 127; ++magnitude) {
    auto x = tokens_against(w, static_cast<float>(magnitude));
    std::fill_n(&x[static_cast<std::size_t>(magnitude % 3) * k], k, 1.0F);
    for (std::size_t token = 0; token < 3; ++token) x[token * k] = 127;  // sets the scale
    const auto expected = reference::multiply({x.data(), 3, k}, w, Activations::int8);
    EXPECT_TRUE(agrees(product({x.data(), 3, k}, w, Activations::int8), expected)) << magnitude;
    x.resize(25 * k);  // so many tokens take a panel
    const auto y = product({x.data(), 25, k}, w, Activations::int8);
    EXPECT_TRUE(agrees(std::span(y).first(3), expected)) << magnitude;
  }
}

// The committed blocks have scales of every kind. Halves are never subnormal as floats, so
// flushing must change nothing.
TEST_P(Kernels, KeepSubnormalHalvesWhenFlushingToZero) {
  const auto bytes = read_vector<std::byte>(info().name, ".blocks");
  const std::size_t k = info().block_weights;
  const auto x = random_floats(2 * k, 6);
  std::vector<std::byte> in_range;
  for (std::size_t at = 0; at < bytes.size(); at += info().block_bytes) {
    const auto block = std::span(bytes).subspan(at, info().block_bytes);
    const double size =
        reference::multiply({x.data(), 1, k}, {info().format, block, 1, k}, Activations::f32)[0]
            .magnitude;
    if (size == 0 || (size > 1e-25 && size < 1e25))
      in_range.insert(in_range.end(), block.begin(), block.end());
  }
  ASSERT_FALSE(in_range.empty());
  const WeightsView w{info().format, in_range, in_range.size() / info().block_bytes, k};

  for (const Activations activations : both_activations) {
    const auto expected = reference::multiply({x.data(), 2, k}, w, activations);
    const FlushToZero flushing;
    EXPECT_TRUE(agrees(product({x.data(), 2, k}, w, activations), expected));
    EXPECT_TRUE(
        agrees(product({x.data(), 1, k}, w, activations), std::span(expected).first(w.rows)));
  }
}

TEST_P(Kernels, TakeEmptyBlocksOfActivations) {
  const std::size_t n = 5, k = 512;
  const auto bytes = random_weights(info().format, n, k, 7);
  for (const float value : {0.0F, -0.0F, 1e-38F, -1e-45F, 3e-36F}) {
    const std::vector<float> x(2 * k, value);
    for (const Activations activations : both_activations) {
      for (const std::size_t m : {1U, 2U}) {
        for (const float y : product({x.data(), m, k}, {info().format, bytes, n, k}, activations)) {
          EXPECT_LE(std::abs(y), 16.5F * k * std::abs(value));
        }
      }
    }
  }
}

TEST_P(Kernels, ConfineANonFiniteActivationToItsRow) {
  const std::size_t m = 5, n = 11, k = fit(500);
  auto bytes = random_weights(info().format, n, k, 8);
  std::fill_n(bytes.begin(), bytes.size() / n, std::byte{0});  // zeros must not hide it either
  const WeightsView w{info().format, bytes, n, k};
  const auto finite = [](float y) { return std::isfinite(y); };

  for (const Activations activations : both_activations) {
    const auto clean = random_floats(m * k, 9);
    const auto expected = product({clean.data(), m, k}, w, activations);
    for (const float poison : {not_a_number, -not_a_number, INFINITY, -INFINITY}) {
      for (const std::size_t col : {std::size_t{0}, k / 2 + 3, k - 1}) {
        auto x = clean;
        x[2 * k + col] = poison;
        const auto y = product({x.data(), m, k}, w, activations);
        for (std::size_t i = 0; i < y.size(); ++i) {
          EXPECT_TRUE(i / n == 2 ? !finite(y[i]) : y[i] == expected[i]) << "element " << i;
        }
        const auto alone = product({&x[2 * k], 1, k}, w, activations);
        EXPECT_TRUE(std::none_of(alone.begin(), alone.end(), finite));
      }
    }
  }
}

TEST_P(Kernels, RoundTiesToEven) {
  const std::size_t n = 3, k = 256;
  std::vector<float> x(2 * k);
  for (std::size_t i = 0; i < x.size(); ++i)
    x[i] = i % 32 == 0 ? 127.0F : static_cast<float>(i % 200) - 99.5F;
  expect_reference({x.data(), 2, k},
                   {info().format, random_weights(info().format, n, k, 10), n, k});
}

INSTANTIATE_TEST_SUITE_P(All, Kernels, KernelFixture::cases(), KernelFixture::label);

}  // namespace
}  // namespace bitmill::support::kernels_test
