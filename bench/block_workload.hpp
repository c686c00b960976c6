#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "bitmill/bitmill.hpp"
#include "support/random_data.hpp"
#include "workload.hpp"

namespace bitmill::bench {

/// Equal matrices, enough of them to defeat the caches, in each of bitmill's layouts.
struct BlockWorkload {
  std::vector<std::byte> file;  ///< Aligned as in a GGUF file.
  std::vector<WeightsView> in_place;
  std::vector<PackedWeights> packed;
  std::vector<PackedWeights> expanded;  ///< Where that differs.

  BlockWorkload(Format format, std::size_t rows, std::size_t cols) {
    auto matrix = support::random_weights(format, rows, cols, 1);
    // No quantizer writes a code of -128, and ik_llama.cpp's AVX-512 kernels get it wrong.
    if (format == Format::Q8_0)
      std::replace(matrix.begin(), matrix.end(), std::byte{0x80}, std::byte{0x81});
    const std::size_t count = streamed_bytes / matrix.size() + 1;
    const std::size_t stride = detail::round_up(matrix.size(), 64);
    file.resize(count * stride + 64);
    std::byte* at = file.data() + (64 - reinterpret_cast<std::uintptr_t>(file.data()) % 64);
    for (; in_place.size() < count; at += stride) {
      std::copy(matrix.begin(), matrix.end(), at);
      const WeightsView& w =
          in_place.emplace_back(WeightsView{format, {at, matrix.size()}, rows, cols});
      packed.push_back(*pack(w));
      if (*packed_bytes(w, {true}) != matrix.size()) expanded.push_back(*pack(w, {true}));
    }
  }

  std::size_t count_for(std::size_t m) const { return m <= 64 ? in_place.size() : 1; }
};

/// Over the first `count` matrices.
template <class Weights>
Pass pass_over(const std::vector<Weights>& matrices, std::size_t count, Context& context,
               MatrixView<const float> x, float* y, std::size_t rows = n,
               MatmulOptions options = {}) {
  return [&matrices, &context, count, x, y, rows, options] {
    return std::all_of(matrices.data(), matrices.data() + count, [&](const Weights& w) {
      return matmul(context, x, w, {y, x.rows, rows}, options).ok();
    });
  };
}

}  // namespace bitmill::bench
