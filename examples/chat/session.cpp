#include "session.hpp"

#include <cmath>
#include <numeric>

namespace chat {

using namespace bitmill;

Session::Session(Context& context, const Model& model, Format cache_format)
    : context_(context),
      model_(model),
      cache_format_(cache_format),
      keys_(model.layers.size()),
      values_(model.layers.size()) {}

Matrix Session::feed(std::span<const std::int32_t> tokens, std::size_t wanted) {
  const std::size_t count = tokens.size(), width = model_.embedding.cols();
  Matrix x{count, width}, normed{count, width}, hidden{count, model_.layers[0].up.rows()};
  Matrix q{count, model_.heads * model_.head_width}, mixed = q;
  Matrix k{count, model_.cache_heads * model_.head_width}, v = k;
  const Turns turns = turns_for(count);

  must(gather_rows(model_.embedding, tokens, x.view()));
  for (std::size_t i = 0; i < model_.layers.size(); ++i) {
    const Layer& layer = model_.layers[i];
    normalize(x[0], layer.attention_norm, normed);
    must(matmul(context_, normed.view(),
                {{layer.q, q.view()}, {layer.k, k.view()}, {layer.v, v.view()}}));
    rotate(q, turns);
    rotate(k, turns);
    must(attend(context_, {q.view(), append(k, keys_[i]), append(v, values_[i]), mixed.view()}));
    must(matmul(context_, mixed.view(), {{.w = layer.out, .y = x.view(), .accumulate = true}}));

    normalize(x[0], layer.mlp_norm, normed);
    must(
        matmul(context_, normed.view(), {{.w = layer.up, .y = hidden.view(), .gate = layer.gate}}));
    must(matmul(context_, hidden.view(), {{.w = layer.down, .y = x.view(), .accumulate = true}}));
  }
  length_ += count;

  Matrix last{wanted, width}, logits{wanted, model_.output.rows()};
  normalize(x[count - wanted], model_.output_norm, last);
  must(matmul(context_, last.view(), model_.output, logits.view()));
  return logits;
}

Session::Turns Session::turns_for(std::size_t tokens) const {
  Turns turns;
  for (std::size_t position = length_; position < length_ + tokens; ++position) {
    for (const double frequency : model_.frequencies)
      turns.emplace_back(std::polar(1.0, static_cast<double>(position) * frequency));
  }
  return turns;
}

/// RMS norm, of as many rows as `out` has.
void Session::normalize(const float* x, std::span<const float> gains, Matrix& out) {
  must(context_.parallel_for(out.rows, [&](std::size_t begin, std::size_t end, unsigned) {
    for (std::size_t row = begin; row < end; ++row) {
      const float* const in = x + row * out.cols;
      const float mean =
          std::transform_reduce(in, in + out.cols, in, 0.0F) / static_cast<float>(out.cols);
      const float scale = 1 / std::sqrt(mean + model_.norm_epsilon);
      for (std::size_t col = 0; col < out.cols; ++col) out[row][col] = in[col] * scale * gains[col];
    }
  }));
}

/// Rotary position embedding.
void Session::rotate(Matrix& heads, const Turns& turns) {
  const std::size_t pairs = model_.frequencies.size();
  const std::size_t step = model_.pairs_are_neighbours ? 2 : 1, apart = step == 2 ? 1 : pairs;
  must(context_.parallel_for(heads.rows, [&](std::size_t begin, std::size_t end, unsigned) {
    for (std::size_t row = begin; row < end; ++row) {
      for (std::size_t head = 0; head < heads.cols; head += model_.head_width) {
        for (std::size_t pair = 0; pair < pairs; ++pair) {
          float &a = heads[row][head + step * pair], &b = heads[row][head + step * pair + apart];
          const std::complex<float> turned = std::complex(a, b) * turns[row * pairs + pair];
          a = turned.real();
          b = turned.imag();
        }
      }
    }
  }));
}

/// Returns all that the cache then holds.
CacheView Session::append(Matrix& rows, Cache& cache) {
  const std::size_t row_size = must(row_bytes(cache_format_, rows.cols));
  cache.resize((length_ + rows.rows) * row_size);
  must(quantize(rows.view(), cache_format_, std::span(cache).subspan(length_ * row_size)));
  return {cache_format_, cache, length_ + rows.rows, model_.cache_heads, model_.head_width};
}

}  // namespace chat
