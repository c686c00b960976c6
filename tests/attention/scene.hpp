// Inputs for attention, and its result in doubles.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <vector>

#include "bitmill/attention.hpp"
#include "bitmill/formats/dequantize.hpp"
#include "bitmill/formats/quantize.hpp"
#include "support/random_data.hpp"
#include "support/test_helpers.hpp"

namespace bitmill::attention_tests {

using Floats = std::vector<float>;

inline constexpr float hidden = -std::numeric_limits<float>::infinity();

struct Shape {
  std::size_t tokens = 5;
  std::size_t keys = 150;
  std::size_t heads = 6;
  std::size_t cache_heads = 2;
  std::size_t key_width = 64;
  std::size_t value_width = key_width;
  Format key_format = Format::F16;
  Format value_format = key_format;
};

/// A cache without gaps, and the floats that it stands for.
struct Cache {
  Cache(Format format, std::size_t rows, std::size_t heads, std::size_t width, Floats values)
      : floats(std::move(values)),
        row_size(heads * *row_bytes(format, width)),
        bytes(rows * row_size),
        shape{format, {}, rows, heads, width} {
    quantize({floats.data(), rows, heads * width}, format, bytes).require();
    dequantize({format, bytes, rows, heads * width}, {floats.data(), rows, heads * width})
        .require();
  }

  CacheView view() const {
    CacheView all = shape;
    all.bytes = bytes;
    return all;
  }

  Floats floats;
  std::size_t row_size;
  std::vector<std::byte> bytes;
  CacheView shape;
};

struct Scene : Shape {
  explicit Scene(const Shape& shape, unsigned seed = 1)
      : Shape(shape),
        q(support::random_floats(tokens * heads * key_width, seed)),
        k(key_format, keys, cache_heads, key_width,
          support::random_floats(keys * cache_heads * key_width, seed + 100)),
        v(value_format, keys, cache_heads, value_width,
          support::random_floats(keys * cache_heads * value_width, seed + 200)),
        y(tokens * heads * value_width, 7.0F) {
    for (float& value : q) value *= 3;  // for a softmax with a few favourites
  }

  MatrixView<const float> q_rows(std::size_t first, std::size_t count) const {
    return {q.data() + first * heads * key_width, count, heads * key_width};
  }

  MatrixView<float> y_rows(std::size_t first, std::size_t count) {
    return {y.data() + first * heads * value_width, count, heads * value_width};
  }

  Attention call() { return {q_rows(0, tokens), k.view(), v.view(), y_rows(0, tokens)}; }

  Floats run(Context& context, const Attention& attention) {
    std::fill(y.begin(), y.end(), 7.0F);
    EXPECT_TRUE(support::succeeded(attend(context, attention)));
    return y;
  }

  /// By the definition, with the options of `a`. The mask is [tokens, keys], or empty.
  std::vector<double> exact(const Attention& a, const Floats& mask = {}) const {
    std::vector<double> out(y.size()), scores(keys);
    for (std::size_t query = 0; query < tokens * heads; ++query) {
      const std::size_t token = query / heads, head = query % heads, own = keys - tokens + token;
      const std::size_t cache_head = head / (heads / cache_heads);
      const double sink = a.sinks.empty() ? hidden : a.sinks[head];
      double largest = sink;
      for (std::size_t key = 0; key < keys; ++key) {
        const float* const row = &k.floats[(key * cache_heads + cache_head) * key_width];
        const float* const asked = &q[query * key_width];
        double score = 0;
        for (std::size_t i = 0; i < key_width; ++i) score += double{asked[i]} * row[i];
        score *= a.scale.value_or(1 / std::sqrt(static_cast<float>(key_width)));
        if (a.soft_cap != 0) score = a.soft_cap * std::tanh(score / a.soft_cap);
        if (!mask.empty()) score += mask[token * keys + key];
        if (a.causal && (key > own || (a.window != 0 && own - key >= a.window))) score = -HUGE_VAL;
        largest = std::max(largest, scores[key] = score);
      }
      if (largest == -HUGE_VAL) continue;
      double total = std::exp(sink - largest);
      for (double& score : scores) total += score = std::exp(score - largest);
      double* const sums = &out[query * value_width];
      for (std::size_t key = 0; key < keys; ++key) {
        const float* const row = &v.floats[(key * cache_heads + cache_head) * value_width];
        const double weight = scores[key] / total;
        for (std::size_t i = 0; i < value_width; ++i) sums[i] += weight * row[i];
      }
    }
    return out;
  }

  Floats q;
  Cache k;
  Cache v;
  Floats y;
};

inline double error_of(const Floats& actual, const std::vector<double>& exact) {
  double error = 0, size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    error += (actual[i] - exact[i]) * (actual[i] - exact[i]);
    size += exact[i] * exact[i];
  }
  return std::sqrt(error / size);
}

inline bool same_bits(const Floats& a, const Floats& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(float)) == 0;
}

/// Hides runs of keys of many lengths, and adds a little to some of the others.
inline Floats ragged_mask(std::size_t tokens, std::size_t keys) {
  Floats mask(tokens * keys);
  for (std::size_t i = 0; i < mask.size(); ++i) {
    const std::size_t token = i / keys, key = i % keys,
                      kind = (key / (1 + token % 5 * 40) + token) % 4;
    mask[i] = kind == 0 ? hidden : kind == 1 ? -0.5F * static_cast<float>(token % 3) : 0;
  }
  return mask;
}

}  // namespace bitmill::attention_tests
