// A Llama-style block from token ids to its output, checked against plain loops over floats.
// docs/engine.md walks through it.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <span>
#include <vector>

#include "bitmill/attention.hpp"
#include "common.hpp"

using namespace bitmill;
using namespace example;

namespace {

constexpr std::size_t vocabulary = 320, width = 512, hidden_width = 768;
constexpr std::size_t head_width = 64, heads = width / head_width;
constexpr std::size_t kv_heads = 2, kv_width = kv_heads * head_width;

struct Model {
  PackedWeights embedding = random_weights(Format::Q6_K, vocabulary, width, 1);
  PackedWeights q = random_weights(Format::Q4_K, width, width, 2);
  PackedWeights k = random_weights(Format::Q8_0, kv_width, width, 3);
  PackedWeights v = random_weights(Format::Q6_K, kv_width, width, 4);
  PackedWeights out = random_weights(Format::IQ4_XS, width, width, 5);
  std::vector<float> v_bias = random_matrix(1, kv_width, 6, 0.2F).values;
  Mlp mlp = Mlp::random(width, hidden_width);
};

// ---- What stays the engine's own work ----

float dot(const float* a, const float* b, std::size_t count) {
  return std::inner_product(a, a + count, b, 0.0F);
}

Matrix rms_norm(Matrix x) {
  for (std::size_t row = 0; row < x.rows; ++row) {
    const float scale = 1 / std::sqrt(dot(x[row], x[row], width) / width + 1e-6F);
    for (std::size_t col = 0; col < width; ++col) x[row][col] *= scale;
  }
  return x;
}

/// Rotary position embedding, for rows that stand at `first` and after.
void rotate(MatrixView<float> x, std::size_t first) {
  for (std::size_t row = 0; row < x.rows; ++row) {
    for (std::size_t col = 0; col < x.cols; col += 2) {
      const float frequency = std::pow(1e4F, -static_cast<float>(col % head_width) / head_width);
      const float angle = static_cast<float>(first + row) * frequency;
      float* const pair = x.data + row * x.stride + col;
      const float a = pair[0], b = pair[1];
      pair[0] = a * std::cos(angle) - b * std::sin(angle);
      pair[1] = a * std::sin(angle) + b * std::cos(angle);
    }
  }
}

// ---- The block on bitmill ----

struct Cache {
  Matrix keys, values;
  std::size_t used = 0;
};

/// Runs the next tokens of a sequence, and writes their rows of the residual stream.
Matrix run_block(Context& context, const Model& model, std::span<const std::int32_t> ids,
                 Cache& cache, MatmulOptions options) {
  const std::size_t tokens = ids.size(), first = cache.used;
  Matrix x{tokens, width}, q{tokens, width}, mixed{tokens, width}, hidden{tokens, hidden_width};
  gather_rows(model.embedding, ids, x.view()).require();

  // Three formats in one call. K and V go straight into the cache.
  const MatrixView<float> k{cache.keys[first], tokens, kv_width};
  const MatrixView<float> v{cache.values[first], tokens, kv_width};
  matmul(context, rms_norm(x).view(),
         {{.w = model.q, .y = q.view()},
          {.w = model.k, .y = k},
          {.w = model.v, .y = v, .bias = model.v_bias}},
         options)
      .require();
  cache.used += tokens;
  rotate(q.view(), first);
  rotate(k, first);

  const auto so_far = [&](const Matrix& rows) {
    return CacheView{Format::F32, std::as_bytes(std::span(rows.values)), cache.used, kv_heads,
                     head_width};
  };
  attend(context, {q.view(), so_far(cache.keys), so_far(cache.values), mixed.view()}).require();

  // Accumulating into x is the residual connection.
  matmul(context, mixed.view(), {{.w = model.out, .y = x.view(), .accumulate = true}}, options)
      .require();

  matmul(context, rms_norm(x).view(),
         {{.w = model.mlp.up, .y = hidden.view(), .gate = model.mlp.gate}}, options)
      .require();
  matmul(context, hidden.view(), {{.w = model.mlp.down, .y = x.view(), .accumulate = true}},
         options)
      .require();
  return x;
}

/// All but the last token as a prompt, and then that one alone, as in generation.
Matrix run_sequence(Context& context, const Model& model, std::span<const std::int32_t> ids,
                    Activations activations) {
  Cache cache{{ids.size(), kv_width}, {ids.size(), kv_width}};
  Matrix x{ids.size(), width, {}};
  for (const auto step : {ids.first(ids.size() - 1), ids.last(1)}) {
    const Matrix rows = run_block(context, model, step, cache, {activations});
    x.values.insert(x.values.end(), rows.values.begin(), rows.values.end());
  }
  return x;
}

// ---- The same in plain floats ----

Matrix as_floats(const PackedWeights& w) {
  std::vector<std::int32_t> all(w.rows());
  std::iota(all.begin(), all.end(), 0);
  Matrix floats{w.rows(), w.cols()};
  gather_rows(w, all, floats.view()).require();
  return floats;
}

Matrix plain_product(const Matrix& x, const PackedWeights& w) {
  const Matrix floats = as_floats(w);
  Matrix y{x.rows, floats.rows};
  for (std::size_t i = 0; i < y.values.size(); ++i)
    y.values[i] = dot(x[i / y.cols], floats[i % y.cols], x.cols);
  return y;
}

/// Causal attention with grouped heads.
Matrix plain_attention(const Matrix& q, const Matrix& keys, const Matrix& values) {
  Matrix mixed{q.rows, width};
  for (std::size_t row = 0; row < q.rows; ++row) {
    std::vector<float> scores(row + 1);
    for (std::size_t head = 0; head < heads; ++head) {
      const std::size_t at = head * head_width, kv_at = head * kv_heads / heads * head_width;
      for (std::size_t t = 0; t < scores.size(); ++t)
        scores[t] = dot(q[row] + at, keys[t] + kv_at, head_width) / std::sqrt(float{head_width});
      const float largest = *std::max_element(scores.begin(), scores.end());
      for (float& score : scores) score = std::exp(score - largest);
      const float total = std::accumulate(scores.begin(), scores.end(), 0.0F);
      for (std::size_t t = 0; t < scores.size(); ++t) {
        for (std::size_t i = 0; i < head_width; ++i)
          mixed[row][at + i] += scores[t] / total * values[t][kv_at + i];
      }
    }
  }
  return mixed;
}

/// Adds `other`, over and over if it is shorter.
void add(Matrix& x, const std::vector<float>& other) {
  for (std::size_t i = 0; i < x.values.size(); ++i) x.values[i] += other[i % other.size()];
}

Matrix plain_block(const Model& model, std::span<const std::int32_t> ids) {
  const Matrix table = as_floats(model.embedding);
  Matrix x{ids.size(), width};
  for (std::size_t row = 0; row < x.rows; ++row)
    std::copy_n(table[static_cast<std::size_t>(ids[row])], width, x[row]);

  Matrix q = plain_product(rms_norm(x), model.q);
  Matrix k = plain_product(rms_norm(x), model.k);
  Matrix v = plain_product(rms_norm(x), model.v);
  add(v, model.v_bias);
  rotate(q.view(), 0);
  rotate(k.view(), 0);
  add(x, plain_product(plain_attention(q, k, v), model.out).values);

  const Matrix gate = plain_product(rms_norm(x), model.mlp.gate);
  Matrix hidden = plain_product(rms_norm(x), model.mlp.up);
  for (std::size_t i = 0; i < hidden.values.size(); ++i)
    hidden.values[i] *= gate.values[i] / (1 + std::exp(-gate.values[i]));
  add(x, plain_product(hidden, model.mlp.down).values);
  return x;
}

}  // namespace

int main() {
  const Model model;
  std::vector<std::int32_t> ids(21);
  for (std::size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<std::int32_t>(i * 97 % vocabulary);
  Context context = Context::create({.threads = 0}).value();

  const Matrix expected = plain_block(model, ids);
  const double f32 = relative_error(run_sequence(context, model, ids, Activations::f32), expected);
  const double int8 =
      relative_error(run_sequence(context, model, ids, Activations::int8), expected);
  std::printf("relative error: %.1e with f32 activations, %.1e with int8\n", f32, int8);
  return f32 < 1e-5 && int8 < 0.03 ? 0 : 1;
}
