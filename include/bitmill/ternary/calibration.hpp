// Choosing each row's threshold.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/rows.hpp"
#include "bitmill/ternary/config.hpp"

namespace bitmill::detail {

/// The first column that is neither zero nor of the magnitude of those before it.
inline std::optional<std::size_t> first_non_ternary(std::span<const float> row) {
  std::uint32_t seen = 0;
  for (std::size_t k = 0; k < row.size(); ++k) {
    const std::uint32_t magnitude = magnitude_bits(row[k]);
    if (seen == 0) seen = magnitude;
    if (magnitude != 0 && magnitude != seen) return k;
  }
  return std::nullopt;
}

/// The mean magnitude of a whole tensor, or where its first non-finite value is.
inline Result<double> checked_mean_magnitude(const InputRows& w) {
  const std::size_t cols = w.length / sizeof(float);
  double sum = 0;
  for (std::size_t row = 0; row < w.count; ++row) {
    for (std::size_t col = 0; col < cols; ++col) {
      const auto value = read<float>(w[row] + col * sizeof(float));
      if (!is_finite(value))
        return invalid_argument("W has a NaN or infinity at row ", row, ", column ", col);
      sum += std::abs(value);
    }
  }
  return w.empty() ? 0 : sum / (static_cast<double>(w.count) * static_cast<double>(cols));
}

/// The largest float that is not above `value`, so that comparing floats with it decides as
/// comparing them with `value` would.
inline float round_down(double value) {
  const auto nearest = static_cast<float>((std::min)(value, 0x1.FFFFFEp127));
  return nearest > value ? std::nextafter(nearest, 0.0F) : nearest;
}

struct RowRule {
  float threshold;
  std::optional<float> scale = std::nullopt;  ///< In place of the survivors' mean magnitude.
};

/// The threshold that a row's own magnitudes give. It may reorder them.
inline float threshold_of(std::span<float> magnitudes, const Calibration& calibration) {
  using Method = Calibration::Method;
  const auto [method, parameter] = calibration;
  const auto count = static_cast<double>(magnitudes.size());
  if (method == Method::abs_max)
    return round_down(0.7 * *std::max_element(magnitudes.begin(), magnitudes.end()));
  if (method == Method::percentile) {
    const auto rank =
        magnitudes.begin() + static_cast<std::ptrdiff_t>(parameter * (count - 1) / 100);
    std::nth_element(magnitudes.begin(), rank, magnitudes.end());
    return *rank;
  }

  double mean = 0;
  for (const float value : magnitudes) mean += value;
  mean /= count;
  if (method == Method::mean_std) {
    double squares = 0;
    for (const float value : magnitudes) squares += (value - mean) * (value - mean);
    return round_down(mean + parameter * std::sqrt(squares / count));
  }
  return round_down(0.7 * mean);
}

/// `row` is a copy, not empty, that this may overwrite.
inline RowRule calibrate(std::span<float> row, const TernaryConfig& config, double tensor_mean) {
  using Method = Calibration::Method;
  const auto [method, parameter] = config.calibration;
  if (config.quantization_threshold) return {*config.quantization_threshold};
  if (method == Method::manual) return {static_cast<float>(parameter)};
  if (!first_non_ternary(row)) return {0};
  if (method == Method::bitnet)
    return {round_down(tensor_mean / 2), static_cast<float>(tensor_mean)};

  std::uint32_t largest = 0;
  for (float& value : row) {
    value = std::abs(value);
    largest = (std::max)(largest, magnitude_bits(value));
  }
  // Only weights above the threshold survive, so it stays at least one float below the largest.
  const std::uint32_t threshold = magnitude_bits(threshold_of(row, config.calibration));
  return {std::bit_cast<float>((std::min)(threshold, largest - 1))};
}

}  // namespace bitmill::detail
