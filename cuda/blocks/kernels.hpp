// Every kernel of each block format. The registry is divided between two files: a sample with each
// kind of layout, and whatever else there is.
#pragma once

#include <array>

#include "blocks/decode_kernel.hpp"
#include "blocks/dp4a_kernel.hpp"
#include "blocks/mma_kernel.hpp"
#include "blocks/sample.hpp"

namespace bitmill::detail::cu::blocks {

struct Kernels {
  using Multiply = void (*)(ProductArgs);

  std::array<Multiply, 3> dp4a;  ///< For 1, 2 and 4 tokens. Null for codes that are floats.
  std::array<Multiply, 2> mma;   ///< For 16 and 32.
  void (*decode)(DecodeArgs);
};

template <bool Sampled>
Kernels find_kernels(Format format) {
  return visit_format(format, [](auto constant) -> Kernels {
    constexpr Format f = decltype(constant)::value;
    if constexpr (!has_block_kernels<f> || is_sampled(f) != Sampled) {
      return {};
    } else if constexpr (layout_of<f>.has_integers()) {
      return {{blocks_dp4a<f, 1>, blocks_dp4a<f, 2>, blocks_dp4a<f, 4>},
              {blocks_mma<f, 16>, blocks_mma<f, 32>},
              blocks_decode<f>};
    } else {
      return {{}, {}, blocks_decode<f>};
    }
  });
}

Kernels sampled_kernels(Format format);
Kernels other_kernels(Format format);

}  // namespace bitmill::detail::cu::blocks
