#pragma once

#include <bit>
#include <cstddef>
#include <optional>
#include <string>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/core/status.hpp"

namespace bitmill {

/// How the threshold of a row is chosen. Weights above it become +1, those below its negative -1.
/// Under every method but `manual` and `bitnet`, the largest weights of each row survive.
struct Calibration {
  enum class Method { abs_mean, abs_max, percentile, mean_std, manual, bitnet };

  Method method = Method::abs_mean;
  double parameter = 0;

  /// 0.7 times the mean magnitude.
  static constexpr Calibration abs_mean() { return {Method::abs_mean}; }
  /// 0.7 times the largest magnitude. This erases nearly all of a Gaussian row.
  static constexpr Calibration abs_max() { return {Method::abs_max}; }
  /// The magnitude that `p` percent of the row do not exceed.
  static constexpr Calibration percentile(double p) { return {Method::percentile, p}; }
  /// The magnitudes' mean plus `k` times their population deviation.
  static constexpr Calibration mean_std(double k) { return {Method::mean_std, k}; }
  static constexpr Calibration manual(double threshold) { return {Method::manual, threshold}; }
  /// The whole tensor's mean magnitude is its one scale, and half of that the threshold.
  static constexpr Calibration bitnet() { return {Method::bitnet}; }

  friend constexpr bool operator==(const Calibration&, const Calibration&) = default;
};

namespace detail {

/// By its bits, so that -ffinite-math-only cannot remove the check.
inline Status check_threshold(std::string_view what, float threshold) {
  if (is_finite(threshold) && threshold >= 0) return {};
  return invalid_argument(what, " must be finite and not negative, got ",
                          std::to_string(threshold));
}

inline Status check_between(std::string_view what, double value, int least, int most) {
  if (is_finite(static_cast<float>(value)) && value >= least && value <= most) return {};
  return invalid_argument(what, " must be from ", least, " to ", most, ", got ",
                          std::to_string(value));
}

inline Status check_calibration(const Calibration& calibration) {
  const auto parameter = static_cast<float>(calibration.parameter);
  switch (calibration.method) {
    case Calibration::Method::abs_mean:
    case Calibration::Method::abs_max:
    case Calibration::Method::bitnet: return {};
    case Calibration::Method::percentile:
      return check_between("the percentile", calibration.parameter, 0, 100);
    case Calibration::Method::mean_std: return check_threshold("the k of mean_std", parameter);
    case Calibration::Method::manual: return check_threshold("the manual threshold", parameter);
  }
  return invalid_argument("there is no calibration method numbered ",
                          static_cast<int>(calibration.method));
}

}  // namespace detail

struct TernaryConfig {
  /// Index lists are built for weights with at least this share of zeros.
  double sparsity_threshold = 0.8;
  /// For the CUDA kernels that stream the weights: the most words of a row that one thread sums
  /// before more of its block join in, and the threads of a block.
  std::size_t tile_size = 64;
  std::size_t block_size = 256;
  /// Whether products may skip empty tiles. That needs the activity bitmaps too.
  bool enable_plane_skipping = true;
  /// Whether activity bitmaps are built.
  bool enable_dim_metadata = true;
  /// The weights of a row that one bitmap covers.
  std::size_t metadata_chunk_size = 2048;
  /// When set, the threshold of every row, in place of `calibration`.
  std::optional<float> quantization_threshold = std::nullopt;
  Calibration calibration = {};

  static constexpr TernaryConfig sparse_model() {
    return {.sparsity_threshold = 0.9,
            .tile_size = 128,
            .metadata_chunk_size = 4096,
            .calibration = Calibration::percentile(99.5)};
  }
  static constexpr TernaryConfig dense_model() {
    return {
        .sparsity_threshold = 0.5, .enable_plane_skipping = false, .enable_dim_metadata = false};
  }
  static constexpr TernaryConfig rtx_5080() { return {.tile_size = 128}; }
  static constexpr TernaryConfig datacenter() { return {.tile_size = 256}; }

  /// What a CUDA thread reads of a token of trits in shared memory: `tile_size` words a plane.
  constexpr std::size_t shared_memory_bytes() const { return 2 * tile_size * 4; }

  /// The 32-bit words that a plane takes for a row of `k` weights.
  static constexpr std::size_t k_words(std::size_t k) { return detail::ceil_div(k, 32); }

  Status validate() const {
    using namespace detail;
    if (Status status = check_between("sparsity_threshold", sparsity_threshold, 0, 1); !status.ok())
      return status;
    if (!std::has_single_bit(tile_size))
      return invalid_argument("tile_size must be a power of 2, got ", tile_size);
    if (block_size % 32 != 0 || block_size < 32 || block_size > 1024) {
      return invalid_argument("block_size must be a multiple of 32 from 32 to 1024, got ",
                              block_size);
    }
    if (!std::has_single_bit(metadata_chunk_size)) {
      return invalid_argument("metadata_chunk_size must be a power of 2, got ",
                              metadata_chunk_size);
    }
    if (Status status =
            check_threshold("quantization_threshold", quantization_threshold.value_or(0));
        !status.ok())
      return status;
    return check_calibration(calibration);
  }

  friend constexpr bool operator==(const TernaryConfig&, const TernaryConfig&) = default;
};

}  // namespace bitmill
