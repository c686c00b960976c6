#include "logits.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <string_view>
#include <vector>

#include "plugin.hpp"

namespace bitmill::plugin {
namespace {

/// Noise of variance v on the logits multiplies perplexity by up to exp(v / 2): here, by 1.005.
constexpr double most_variance = 0.01;

/// Over rows spread through the vocabulary.
double mean_square(const ggml_tensor& w) {
  std::array<std::int32_t, 8> ids{};
  for (std::size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<std::int32_t>((2 * i + 1) * extent(w, 1) / (2 * ids.size()));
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

}  // namespace

bool makes_logits(const ggml_tensor& node) {
  const ggml_tensor& w = *node.src[0];
  const std::string_view name = w.name;
  return (name == "output.weight" || name == "token_embd.weight") && ggml_is_quantized(w.type) &&
         !w.view_src && ggml_is_matrix(&w) && node.src[1]->type == GGML_TYPE_F32 &&
         ggml_is_contiguous(node.src[1]);
}

bool rounding_would_blur(const ggml_tensor& node) {
  const ggml_tensor& x = *node.src[1];
  const std::span values{static_cast<const float*>(x.data), ggml_nbytes(&x) / sizeof(float)};
  const auto block = static_cast<std::size_t>(ggml_blck_size(node.src[0]->type));
  double error = 0;  // the expected sum of squares, as each value moves by up to half a step
  for (std::size_t at = 0; at < values.size(); at += block) {
    float largest = 0;
    for (const float value : values.subspan(at, block))
      largest = std::max(largest, std::abs(value));
    const double step = largest / 127;
    error += static_cast<double>(block) * step * step / 12;
  }
  const double variance = error / static_cast<double>(ggml_nrows(&x)) * mean_square(*node.src[0]);
  return variance > most_variance;
}

}  // namespace bitmill::plugin
