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

  std::size_t bytes() const { return rows_ * packed_row_; }

  Result<PackedWeights> weights() const;

  /// The rows and columns from `offset` on, whose rows are `stride` apart, if they can be borrowed.
  Result<PackedWeights> slice(std::size_t offset, std::size_t stride, std::size_t rows,
                              std::size_t cols) const;

  /// Fails for expanded codebooks, whose indices are gone.
  Status read(std::size_t offset, std::span<std::byte> out) const;

  /// Must read the rows that it covers in part, and so fails where read() does.
  Status write(std::size_t offset, std::span<const std::byte> in) const;

 private:
  PackedTensor() = default;

  Status unpack_row(std::size_t row, std::byte* out) const;
  Status pack_whole_rows(std::size_t first, std::span<const std::byte> in) const;

  FormatInfo format_{};
  PackOptions options_;
  std::byte* memory_ = nullptr;
  std::size_t rows_ = 0;
  std::size_t cols_ = 0;
  std::size_t plain_row_ = 0;  // bytes, like the next
  std::size_t packed_row_ = 0;
};

}  // namespace bitmill::plugin
