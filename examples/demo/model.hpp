// A GGUF file or a Hugging Face folder, as far as the demo needs one.
#pragma once

#include <bitmill/core/status.hpp>
#include <bitmill/core/views.hpp>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace demo {

struct Matrix {
  std::string name;
  std::size_t rows;
  std::size_t cols;
  std::size_t experts;
  /// A view is valid until the weights of another matrix are asked for.
  std::function<bitmill::Result<bitmill::WeightsView>(std::size_t expert)> weights;
};

/// All the tensors but norms and biases. It prints the model's warnings.
bitmill::Result<std::vector<Matrix>> open_matrices(const std::string& path);

}  // namespace demo
