#pragma once

#include <cstddef>
#include <span>
#include <utility>

#include "bitmill/core/buffer.hpp"
#include "bitmill/cpu/packed_layout.hpp"

namespace bitmill {
namespace detail {

/// What some packed bytes hold.
struct PackedShape {
  Format format = Format::F32;
  Storage storage = Storage::plain;
  std::size_t rows = 0;
  std::size_t cols = 0;
  float scale = 1.0F;
  std::size_t period = 1;  ///< See row_period. Above 1 the storage is plain.
  std::size_t length = 0;  ///< The bytes of that many rows.
  Layout block{};
  /// A slice of columns leaves out so many bytes of each row, before and after its own.
  std::size_t before = 0;
  std::size_t after = 0;

  std::size_t stride() const { return before + length + after; }
  std::size_t bytes() const { return rows / period * stride(); }

  StoredWeights stored_at(const std::byte* data) const {
    const std::size_t together = rows_together(storage);
    const std::size_t whole = rows / period / together;
    const std::size_t rest = rows % together;
    return {
        {whole != 0 ? data + together * before : nullptr, whole, together * length,
         together * stride()},
        cols,
        scale,
        {rest != 0 ? data + (rows - rest) * stride() + before : nullptr, rest, length, stride()},
        BlockCut(block)};
  }
};

struct PackedAccess;

}  // namespace detail

/// Weights in the order that the kernels read fastest, from pack(). Products with them have the
/// same bits as with the weights in place, on any context. The order may change from one release to
/// the next, so do not store the bytes.
class PackedWeights {
 public:
  PackedWeights(PackedWeights&& other) noexcept { *this = std::move(other); }

  /// Leaves `other` with no rows.
  PackedWeights& operator=(PackedWeights&& other) noexcept {
    shape_ = std::exchange(other.shape_, {});
    data_ = std::exchange(other.data_, nullptr);
    owned_ = std::move(other.owned_);
    return *this;
  }

  Format format() const { return shape_.format; }
  std::size_t rows() const { return shape_.rows; }
  std::size_t cols() const { return shape_.cols; }
  std::span<const std::byte> bytes() const { return {data_, shape_.bytes()}; }

 private:
  friend struct detail::PackedAccess;

  PackedWeights(const detail::PackedShape& shape, const std::byte* data, detail::Buffer owned)
      : shape_(shape), data_(data), owned_(std::move(owned)) {}

  detail::PackedShape shape_;
  const std::byte* data_ = nullptr;
  detail::Buffer owned_;  // empty where the memory is the caller's
};

namespace detail {

struct PackedAccess {
  static PackedWeights make(const PackedShape& shape, const std::byte* data, Buffer owned = {}) {
    return {shape, data, std::move(owned)};
  }
  static const PackedShape& shape(const PackedWeights& w) { return w.shape_; }
};

}  // namespace detail
}  // namespace bitmill
