#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

#include "bitmill/core/views.hpp"

namespace bitmill::support {

/// Where [batch, seq] rows of `length` bytes lie in a buffer.
struct Placement {
  std::size_t batch, seq, length, stride, batch_stride;

  /// Whatever lies between the rows is all ones: a NaN, whether read as a float or as a half.
  std::vector<std::byte> scatter(std::span<const std::byte> rows) const {
    std::vector<std::byte> bytes(start(batch * seq - 1) + length, std::byte{0xFF});
    for (std::size_t row = 0; row * length < rows.size(); ++row)
      std::memcpy(&bytes[start(row)], &rows[row * length], length);
    return bytes;
  }

  std::vector<float> gather(std::span<const std::byte> bytes) const {
    std::vector<float> values(batch * seq * length / sizeof(float));
    for (std::size_t row = 0; row < batch * seq; ++row)
      std::memcpy(&values[row * length / sizeof(float)], &bytes[start(row)], length);
    return values;
  }

  template <class T>
  BatchView<T> view(T* data) const {
    return {data,
            batch,
            seq,
            length / sizeof(float),
            stride / sizeof(float),
            batch_stride / sizeof(float)};
  }

  std::size_t start(std::size_t row) const { return row / seq * batch_stride + row % seq * stride; }
};

}  // namespace bitmill::support
