#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "bitmill/core/buffer.hpp"
#include "bitmill/core/expert_scales.hpp"
#include "bitmill/core/shared.hpp"
#include "bitmill/cpu/packing/packed_layout.hpp"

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
  /// Packing copies these two tables to the bytes after the rows.
  ExpertScales expert_scales{};
  InputTransform transform{};

  std::size_t stride() const { return before + length + after; }
  std::size_t bytes() const { return rows / period * stride(); }
  std::size_t bytes_with_tables() const {
    return bytes() + expert_scales.size_bytes() + transform.columns.size_bytes();
  }

  void copy_tables(std::byte* data) const {
    std::byte* const columns = std::ranges::copy(std::as_bytes(expert_scales), data + bytes()).out;
    std::ranges::copy(std::as_bytes(transform.columns), columns);
  }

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
///
/// Copies and slices share the memory from pack(), and the last of them frees it.
class PackedWeights {
 public:
  /// No rows and no columns, until other weights are assigned to it.
  PackedWeights() = default;

  PackedWeights(const PackedWeights&) = default;
  PackedWeights& operator=(const PackedWeights&) = default;
  PackedWeights(PackedWeights&& other) noexcept { *this = std::move(other); }

  /// Leaves `other` with no rows.
  PackedWeights& operator=(PackedWeights&& other) noexcept {
    shape_ = std::exchange(other.shape_, {});
    data_ = std::exchange(other.data_, nullptr);
    owner_ = std::move(other.owner_);
    return *this;
  }

  Format format() const { return shape_.format; }
  std::size_t rows() const { return shape_.rows; }
  std::size_t cols() const { return shape_.cols; }
  detail::SharedSpan<const std::byte> bytes() const { return {{data_, shape_.bytes()}, owner_}; }

 private:
  friend struct detail::PackedAccess;

  PackedWeights(const detail::PackedShape& shape, const std::byte* data, detail::Owner owner)
      : shape_(shape), data_(data), owner_(std::move(owner)) {}

  detail::PackedShape shape_;
  const std::byte* data_ = nullptr;
  detail::Owner owner_;  // of nothing where the memory is the caller's
};

namespace detail {

struct PackedAccess {
  static PackedWeights make(const PackedShape& shape, const std::byte* data, Owner owner = {}) {
    return {shape, data, std::move(owner)};
  }
  static const PackedShape& shape(const PackedWeights& w) { return w.shape_; }
  static std::span<const std::byte> bytes(const PackedWeights& w) {
    return {w.data_, w.shape_.bytes()};
  }
  static const Owner& owner(const PackedWeights& w) { return w.owner_; }
};

/// The weights in the packed bytes at `data`, which end with a copy of the tables.
inline PackedWeights packed_at(PackedShape shape, const std::byte* data, Owner owner = {}) {
  shape.expert_scales = {reinterpret_cast<const float*>(data + shape.bytes()),
                         shape.expert_scales.size()};
  shape.transform.columns = {reinterpret_cast<const std::int32_t*>(
                                 data + shape.bytes() + shape.expert_scales.size_bytes()),
                             shape.transform.columns.size()};
  return PackedAccess::make(shape, data, std::move(owner));
}

/// The same in new memory, which `fill(memory)` writes.
template <class Fill>
Result<PackedWeights> in_own_memory(const PackedShape& shape, const Fill& fill) {
  const auto shared = Shared<Buffer>::create();
  if (!shared.ok()) return shared.status();
  Buffer& memory = **shared;
  if (Status status = memory.reserve(shape.bytes_with_tables()); !status.ok()) return status;
  if (Status status = fill({memory.data(), memory.size()}); !status.ok()) return status;
  return packed_at(shape, memory.data(), shared->owner());
}

}  // namespace detail
}  // namespace bitmill
