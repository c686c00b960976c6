// A ggml tensor whose memory holds bitmill's packed layout, addressed as if it held ggml's.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "bitmill/bitmill.hpp"

namespace bitmill::plugin {

/// Nothing for a type that this build of bitmill lacks, or whose blocks this ggml sizes otherwise.
std::optional<Format> format_of(ggml_type type);

inline std::size_t extent(const ggml_tensor& tensor, std::size_t axis) {
  return static_cast<std::size_t>(tensor.ne[axis]);
}

/// The tensor that owns the memory: ggml points views of views straight at it.
inline const ggml_tensor& owner(const ggml_tensor& tensor) {
  return tensor.view_src ? *tensor.view_src : tensor;
}

/// All the matrices of a tensor, stacked into one. Offsets count the bytes of ggml's layout.
class PackedTensor {
 public:
  /// Nothing for a tensor that is left as it is. Floats are among those, since packing would only
  /// copy them. The answer depends on type and shape alone, so it needs no memory yet.
  static std::optional<PackedTensor> of(const ggml_tensor& tensor, PackOptions options);

  /// Expanded codebooks have lost their indices, so ggml's bytes are kept behind them.
  std::size_t bytes() const { return rows_ * (packed_row_ + (is_expanded() ? plain_row_ : 0)); }

  Result<PackedWeights> weights() const;

  /// The rows and columns from `offset` on, whose rows are `stride` apart, if they can be borrowed.
  Result<PackedWeights> slice(std::size_t offset, std::size_t stride, std::size_t rows,
                              std::size_t cols) const;

  void read(std::size_t offset, std::span<std::byte> out) const;
  void write(std::size_t offset, std::span<const std::byte> in) const;

 private:
  PackedTensor() = default;

  bool is_expanded() const { return packed_row_ != plain_row_; }
  std::byte* kept_row(std::size_t row) const {
    return memory_ + rows_ * packed_row_ + row * plain_row_;
  }

  void unpack_row(std::size_t row, std::byte* out) const;
  void pack_whole_rows(std::size_t first, std::span<const std::byte> in) const;

  FormatInfo format_{};
  PackOptions options_;
  std::byte* memory_ = nullptr;
  std::size_t rows_ = 0;
  std::size_t cols_ = 0;
  std::size_t plain_row_ = 0;  // bytes, like the next
  std::size_t packed_row_ = 0;
};

}  // namespace bitmill::plugin
