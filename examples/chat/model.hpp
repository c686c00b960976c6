// The weights of a Llama-style model.
#pragma once

#include <bitmill/bitmill.hpp>
#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <utility>
#include <vector>

namespace chat {

/// bitmill returns its errors as values. This example turns them into exceptions.
inline void must(const bitmill::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <class T>
T must(bitmill::Result<T> result) {
  must(result.status());
  return *std::move(result);
}

struct Layer {
  std::vector<float> attention_norm, mlp_norm;
  bitmill::PackedWeights q, k, v, out, gate, up, down;
};

struct Model {
  std::size_t heads = 0;
  std::size_t cache_heads = 0;
  std::size_t head_width = 0;
  std::size_t context_length = 0;
  float norm_epsilon = 0;
  std::vector<double> frequencies;   ///< Of the rotation of each pair of a head's columns.
  bool pairs_are_neighbours = true;  ///< As in GGUF. In transformers they lie half a head apart.

  bitmill::PackedWeights embedding, output;
  std::vector<float> output_norm;
  std::vector<Layer> layers;
};

Model load_gguf(bitmill::Context& context, const std::filesystem::path& path);
Model load_folder(bitmill::Context& context, const std::filesystem::path& path);

}  // namespace chat
