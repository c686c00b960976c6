#include "cpu/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "bitmill/core/multiply_add.hpp"
#include "bitmill/formats/plain_block.hpp"
#include "support/outlier_rule.hpp"

namespace bitmill::reference {
namespace {

using detail::multiply_add;

float largest_magnitude(const float* x, std::size_t count) {
  float largest = 0;
  for (std::size_t k = 0; k < count; ++k) largest = std::max(largest, std::abs(x[k]));
  return largest;
}

/// The definition of the two 8-bit products, for finite X. With `int8` there are no `outliers`, and
/// otherwise `x` is what they leave.
float int8_dot(const std::vector<Block>& row, const std::vector<float>& weights, const float* x,
               const std::vector<float>& outliers) {
  float sum = 0;
  std::size_t done = 0;
  for (const Block& w : row) {
    const float largest = largest_magnitude(x, w.codes.size());
    const bool empty = largest < 0x1p-119F;
    const float inverse = empty ? 0 : 127 / largest;

    int products = 0;
    int minimums = 0;
    float groups = 0;
    for (std::size_t k = 0; k < w.codes.size(); ++k) {
      const int code = static_cast<int>(std::nearbyint(*x++ * inverse));
      products +=
          (w.float_group != 0 ? 1 : static_cast<int>(w.group_scales[k])) * w.codes[k] * code;
      minimums += w.group_minimums[k] * code;
      if (w.float_group != 0 && (k + 1) % w.float_group == 0)
        groups =
            multiply_add(static_cast<float>(std::exchange(products, 0)), w.group_scales[k], groups);
    }

    float block = (w.float_group != 0 ? groups : static_cast<float>(products)) * w.scale;
    if (w.has_offset) block = multiply_add(static_cast<float>(minimums), w.offset, block);
    sum = multiply_add(block, empty ? 0 : largest / 127, sum);

    done += w.codes.size();
    if (outliers.empty() || (done % 512 != 0 && done != weights.size())) continue;
    for (std::size_t k = (done - 1) / 512 * 512; k < done; ++k) {
      if (outliers[k] != 0) sum = multiply_add(weights[k], outliers[k], sum);
    }
  }
  return sum;
}

/// The definition of the product with a float format.
float float_dot(const std::vector<float>& w, const float* x) {
  float sum = 0;
  for (std::size_t first = 0; first < w.size(); first += 512) {
    float s[8] = {};
    for (std::size_t k = first; k < std::min(first + 512, w.size()); ++k)
      s[k % 8] = multiply_add(w[k], x[k], s[k % 8]);
    sum += ((s[0] + s[1]) + (s[2] + s[3])) + ((s[4] + s[5]) + (s[6] + s[7]));
  }
  return sum;
}

/// The definition of the `f32` product with a block format, which is summed in runs.
float f32_dot(const std::vector<float>& w, const float* x) {
  float sum = 0;
  for (std::size_t first = 0; first < w.size(); first += 64) {
    float run = 0;
    for (std::size_t k = first; k < std::min(first + 64, w.size()); ++k)
      run = multiply_add(w[k], x[k], run);
    sum += run;
  }
  return sum;
}

/// The definition of the product with FP8 or NF4, whose runs have one scale.
float float_code_dot(Format format, const std::vector<Block>& row, const float* x) {
  const std::size_t length = format_info(format)->block_weights, cols = row.size() * length;
  float sum = 0;
  for (std::size_t first = 0; first < cols; first += 64) {
    for (const std::size_t start : {first, first + 1}) {
      float half = 0;
      for (std::size_t k = start; k < std::min(first + 64, cols); k += 2) {
        const auto code = static_cast<std::uint8_t>(row[k / length].codes[k % length]);
        half = multiply_add(
            format == Format::NF4 ? detail::nf4_levels[code] : detail::e4m3_to_float(code), x[k],
            half);
      }
      sum = multiply_add(half, row[first / length].scale, sum);
    }
  }
  return sum;
}

/// `rounded` is the part of X that is rounded, or null.
Element bounds(const std::vector<Block>& row, const float* x, const float* rounded) {
  Element element{};
  for (const Block& w : row) {
    const double half_step = rounded ? largest_magnitude(rounded, w.weights.size()) / 254.0 : 0;
    if (rounded) rounded += w.weights.size();
    for (std::size_t k = 0; k < w.weights.size(); ++k, ++x) {
      const double offset = std::abs(w.offset * static_cast<float>(w.group_minimums[k]));
      element.exact += double{w.weights[k]} * *x;
      element.magnitude += (std::abs(w.weights[k]) + 2 * offset) * (std::abs(*x) + half_step);
      element.rounding += std::abs(w.weights[k]) * half_step;
    }
  }
  return element;
}

/// The part of a row from column `first` that X is rounded over. Of a float format, it takes all
/// the `cols` weights that are left.
template <Format F>
Block decode_block(const std::byte* row, std::size_t first, [[maybe_unused]] std::size_t cols) {
  constexpr detail::Layout layout = detail::layout_of<F>;
  const std::byte* bytes = row + first / layout.weights * layout.bytes;
  if constexpr (layout.codes == detail::Codes::floats) {
    const std::vector<int> zeros(cols);
    Block block{1, 0, false, zeros, std::vector<float>(cols), zeros, {}};
    for (std::size_t k = 0; k < cols; ++k)
      block.weights.push_back(detail::scalar::Policy<F>::load(&bytes, k * layout.bytes));
    return block;
  } else {
    const detail::PlainBlock<F> plain(bytes);
    Block block{plain.scale(),
                plain.offset(),
                layout.offset,
                {},
                {},
                {},
                {},
                layout.float_groups ? layout.group : 0};
    for (std::size_t k = first % layout.weights; block.codes.size() < layout.rounded; ++k) {
      block.codes.push_back(plain.code(k));
      block.group_scales.push_back(static_cast<float>(plain.group_scale(k)));
      block.group_minimums.push_back(layout.offset ? plain.group_minimum(k) : 0);
      block.weights.push_back(plain.weight(k));
    }
    return block;
  }
}

}  // namespace

std::vector<Block> decode_row(const WeightsView& w, std::size_t row) {
  const std::byte* start =
      w.bytes.data() + row * (w.row_stride != 0 ? w.row_stride : *row_bytes(w.format, w.cols));
  const auto decode = detail::visit_format(w.format, [](auto f) { return &decode_block<f.value>; });
  std::vector<Block> blocks;
  for (std::size_t k = 0; k < w.cols; k += blocks.back().weights.size()) {
    blocks.push_back(decode(start, k, w.cols - k));
  }
  return blocks;
}

std::vector<Element> multiply(MatrixView<const float> x, const WeightsView& w,
                              Activations activations) {
  const FormatInfo info = *format_info(w.format);
  const bool rounded = activations != Activations::f32 && info.rounds_x;
  const auto unrounded_dot = [&](const std::vector<Block>& row, const std::vector<float>& weights,
                                 const float* token) {
    if (info.block_weights == 1) return float_dot(weights, token);
    return info.rounds_x ? f32_dot(weights, token) : float_code_dot(w.format, row, token);
  };
  const bool splits = rounded && activations != Activations::int8;
  std::vector<support::SplitBlock> parts(x.rows);
  for (std::size_t m = 0; splits && m < x.rows; ++m) {
    const std::size_t block =
        detail::visit_format(w.format, [](auto f) { return detail::layout_of<f.value>.rounded; });
    for (std::size_t k = 0; k < x.cols; k += block) {
      const auto [rest, outliers] = support::split_outliers({x.data + m * x.stride + k, block});
      parts[m].rest.insert(parts[m].rest.end(), rest.begin(), rest.end());
      parts[m].outliers.insert(parts[m].outliers.end(), outliers.begin(), outliers.end());
    }
  }

  std::vector<Element> y(x.rows * w.rows);
  for (std::size_t n = 0; n < w.rows; ++n) {
    const std::vector<Block> row = decode_row(w, n);
    std::vector<float> weights;
    for (const Block& block : row)
      weights.insert(weights.end(), block.weights.begin(), block.weights.end());

    for (std::size_t m = 0; m < x.rows; ++m) {
      const float* token = x.data + m * x.stride;
      const float* rest = splits ? parts[m].rest.data() : token;
      const Element unscaled = bounds(row, token, rounded ? rest : nullptr);
      y[m * w.rows + n] = {(rounded ? int8_dot(row, weights, rest, parts[m].outliers)
                                    : unrounded_dot(row, weights, token)) *
                               w.scale,
                           unscaled.exact * w.scale, unscaled.magnitude * std::abs(w.scale),
                           unscaled.rounding * std::abs(w.scale)};
    }
  }
  return y;
}

}  // namespace bitmill::reference
