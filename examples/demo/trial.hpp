#pragma once

#include <cstddef>
#include <string>

#include "bitmill/cpu/context.hpp"
#include "model.hpp"

namespace demo {

/// How a tensor fared against random activations.
struct Trial {
  bitmill::Format format;
  std::string kernel;
  double error = 0;    ///< Against the dequantized product: root mean square, relative.
  double seconds = 0;  ///< For all its experts, the best of several runs.
};

bitmill::Result<Trial> try_tensor(bitmill::Context& context, const Matrix& tensor,
                                  std::size_t tokens);

}  // namespace demo
