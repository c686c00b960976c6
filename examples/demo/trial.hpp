#pragma once

#include <bitmill/gguf.hpp>
#include <cstddef>
#include <string>

#include "bitmill/cpu/context.hpp"

namespace demo {

/// How a tensor fared against random activations.
struct Trial {
  std::string kernel;
  double error = 0;    ///< Against the dequantized product: root mean square, relative.
  double seconds = 0;  ///< For all its experts, the best of several runs.
};

bitmill::Result<Trial> try_tensor(bitmill::Context& context, const bitmill::GgufFile& model,
                                  const bitmill::GgufTensor& tensor, std::size_t tokens);

}  // namespace demo
