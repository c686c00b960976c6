#include "softmax.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "bitmill/formats/registry.hpp"
#include "plugin.hpp"

namespace bitmill::plugin {
namespace {

/// Noise of variance v on the logits multiplies perplexity by up to exp(v / 2): here, by 1.005.
constexpr double most_variance = 0.01;

/// Of X's own size, before queries and keys. Normal values get 0.7%, and a block that one value
/// rules gets 3.6%. GPT-2's attention reaches 2.8%, where it makes most of the model's error.
constexpr double most_noise = 0.02;

constexpr std::size_t samples = 8;

/// The middle of one of `count` equal parts.
std::size_t sampled_row(std::size_t index, std::size_t count, std::size_t rows) {
  return (2 * index + 1) * rows / (2 * count);
}

/// Over rows spread through the vocabulary.
double mean_square(const ggml_tensor& w) {
  std::array<std::int32_t, samples> ids{};
  for (std::size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<std::int32_t>(sampled_row(i, samples, extent(w, 1)));
  std::vector<float> values(ids.size() * extent(w, 0));
  const MatrixView<float> out{values.data(), ids.size(), extent(w, 0)};
  if (const auto packed = packed_owner(w)) {
    const auto weights = packed->weights();
    require(weights.ok() ? gather_rows(*weights, ids, out) : weights.status(), w);
  } else {
    const std::span bytes{static_cast<const std::byte*>(w.data), ggml_nbytes(&w)};
    const WeightsView view{static_cast<Format>(w.type), bytes, extent(w, 1), extent(w, 0)};
    require(gather_rows(view, ids, out), w);
  }
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
         static_cast<double>(values.size());
}

/// Sums of squares: of a row of X, and of what rounding is expected to change in it.
struct Energy {
  double signal = 0;
  double error = 0;
};

Energy energy_of(const ggml_tensor& node, std::size_t row) {
  const ggml_tensor& x = *node.src[1];
  const float* const values = static_cast<const float*>(x.data) + row * extent(x, 0);
  const auto block = detail::visit_format(static_cast<Format>(node.src[0]->type), [](auto f) {
    return detail::layout_of<f.value>.rounded;
  });
  Energy energy;
  for (std::size_t at = 0; at < extent(x, 0); at += block) {
    std::array<float, 8> sums{};  // several, so that the loop is vectorized
    std::array<float, 8> largest{};
    for (std::size_t i = at; i < at + block; i += sums.size()) {
      for (std::size_t lane = 0; lane < sums.size(); ++lane) {
        const float square = values[i + lane] * values[i + lane];
        sums[lane] += square;
        largest[lane] = square > largest[lane] ? square : largest[lane];
      }
    }
    // Each value moves by up to half a step.
    const double step_squared = *std::max_element(largest.begin(), largest.end()) / (127 * 127);
    energy.error += static_cast<double>(block) * step_squared / 12;
    energy.signal += std::accumulate(sums.begin(), sums.end(), 0.0);
  }
  return energy;
}

bool makes_logits(std::string_view weights) {
  return weights == "output.weight" || weights == "token_embd.weight";
}

bool makes_queries_or_keys(std::string_view weights) {
  return weights.ends_with(".attn_q.weight") || weights.ends_with(".attn_k.weight") ||
         weights.ends_with(".attn_qkv.weight");
}

bool would_blur_logits(const ggml_tensor& node, std::size_t rows) {
  double error = 0;
  for (std::size_t row = 0; row < rows; ++row) error += energy_of(node, row).error;
  return error / static_cast<double>(rows) * mean_square(*node.src[0]) > most_variance;
}

/// Asked in every layer, so it reads only a few rows.
bool would_blur_attention(const ggml_tensor& node, std::size_t rows) {
  const std::size_t count = std::min(rows, samples);
  double shares = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const Energy energy = energy_of(node, sampled_row(i, count, rows));
    if (energy.signal > 0) shares += energy.error / energy.signal;
  }
  return shares / static_cast<double>(count) > most_noise * most_noise;
}

}  // namespace

bool feeds_softmax(const ggml_tensor& node) {
  const ggml_tensor& w = *node.src[0];
  return (makes_logits(w.name) || makes_queries_or_keys(w.name)) && ggml_is_quantized(w.type) &&
         !w.view_src && ggml_is_matrix(&w) && node.src[1]->type == GGML_TYPE_F32 &&
         ggml_is_contiguous(node.src[1]);
}

bool rounding_would_blur(const ggml_tensor& node) {
  const auto rows = static_cast<std::size_t>(ggml_nrows(node.src[1]));
  return makes_logits(node.src[0]->name) ? would_blur_logits(node, rows)
                                         : would_blur_attention(node, rows);
}

}  // namespace bitmill::plugin
