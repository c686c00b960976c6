// Arrays from DLPack as the library's views.
#pragma once

#include <bitmill/core/attention.hpp>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "common.hpp"

namespace bitmill::python {

using In = nb::ndarray<nb::ro>;
using Out = nb::ndarray<>;

template <class T>
using Flat = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

template <class T, class... Traits>
std::span<T> span_of(const nb::ndarray<T, Traits...>& array) {
  return {array.data(), array.size()};
}

template <class T, class... Traits>
std::span<T> span_of(const std::optional<nb::ndarray<T, Traits...>>& array) {
  return array ? span_of(*array) : std::span<T>();
}

/// Any array, which has become a copy if its strides did not suit a view.
class Array {
 public:
  template <class Given>
  explicit Array(const Given& given, int device = nb::device::cpu::value)
      : data_(static_cast<std::byte*>(const_cast<void*>(static_cast<const void*>(given.data())))),
        type_(given.dtype()),
        size_(given.itemsize()),
        is_empty_(given.size() == 0),
        shape_(given.shape_ptr(), given.shape_ptr() + given.ndim()),
        strides_(given.stride_ptr(), given.stride_ptr() + given.ndim()) {
    if (given.device_type() != device)
      throw Failure(invalid_argument("an array is on DLPack's device type ", given.device_type(),
                                     ", and the call runs on type ", device));
    if (shape_.empty()) throw Failure(invalid_argument("an array needs at least one dimension"));
  }

  /// A matrix or a batch, whose rows are the last dimension.
  template <class Any>
  Any input() {
    if (!batch()) make_contiguous();
    return typed<Any, const float, const Half, const Bfloat16>();
  }

  AnyOutput output() const {
    if (!batch())
      throw Failure(invalid_argument("the rows of `out` must be contiguous, and in order"));
    return typed<AnyOutput, float, Half, Bfloat16>();
  }

  /// Calls `visit` with the view of input().
  template <class Visit>
  void visit(const Visit& with) {
    if (!batch()) make_contiguous();
    visit_typed<const float, const Half, const Bfloat16>(with);
  }

  /// Of [pages, rows, heads, width]. With a block format, the last dimension is in bytes.
  CacheView cache(std::optional<Format> blocks) {
    if (shape_.size() != 4) throw Failure(invalid_argument("a cache needs four dimensions"));
    bool in_place = shape_[3] == 1 || strides_[3] == 1;
    for (std::size_t i = 0; i < 3; ++i)
      in_place =
          in_place && (shape_[i] == 1 || strides_[i] >= static_cast<std::int64_t>(shape_[3]));
    if (!in_place) make_contiguous();
    std::size_t extent = shape_[3] * size_, steps[3] = {};
    for (std::size_t i = 0; i < 3 && !is_empty_; ++i) {
      if (shape_[i] != 1) steps[i] = static_cast<std::size_t>(strides_[i]) * size_;
      extent += (shape_[i] - 1) * steps[i];
    }
    const FormatInfo info = *format_info(blocks ? *blocks : float_format());
    return {info.format,
            {data_, is_empty_ ? 0 : extent},
            shape_[1],
            shape_[2],
            shape_[3] * size_ / info.block_bytes * info.block_weights,
            shape_[0],
            steps[2],
            steps[1],
            steps[0]};
  }

 private:
  Format float_format() const {
    constexpr auto bfloat = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
    constexpr nb::dlpack::dtype single = nb::dtype<float>();
    if (type_ == single) return Format::F32;
    if (type_ == nb::dlpack::dtype{single.code, 16, 1}) return Format::F16;
    if (type_ == nb::dlpack::dtype{bfloat, 16, 1}) return Format::BF16;
    throw nb::type_error("bitmill takes arrays of float32, float16 or bfloat16");
  }

  /// Leading dimensions merge where they can. None if more than two are left, or they overlap.
  std::optional<BatchView<std::byte>> batch() const {
    BatchView<std::byte> view{data_, 1, 1, shape_.back()};
    if (!is_empty_ && view.cols != 1 && strides_.back() != 1) return {};
    for (std::size_t i = shape_.size() - 1; i-- != 0;) {
      const auto stride = static_cast<std::size_t>(strides_[i]);
      const std::size_t reach =
          view.batch == 1 ? view.seq * view.stride : view.batch * view.batch_stride;
      if (shape_[i] == 1) continue;
      if (is_empty_ || stride == reach) {
        (view.batch == 1 ? view.seq : view.batch) *= shape_[i];
      } else if (strides_[i] < 0 || stride < reach || view.batch != 1) {
        return {};
      } else if (view.seq == 1) {
        view.seq = shape_[i], view.stride = stride;
      } else {
        view.batch = shape_[i], view.batch_stride = stride;
      }
    }
    if (view.batch == 1) view.batch_stride = view.seq * view.stride;
    return view;
  }

  template <class Single, class Short, class Brain, class Visit>
  auto visit_typed(const Visit& with) const {
    const BatchView<std::byte> v = batch().value();
    const auto as = [&]<class T>(T* start) {
      return with(BatchView<T>{start, v.batch, v.seq, v.cols, v.stride, v.batch_stride});
    };
    const Format format = float_format();
    if (format == Format::F32) return as(reinterpret_cast<Single*>(data_));
    return format == Format::F16 ? as(reinterpret_cast<Short*>(data_))
                                 : as(reinterpret_cast<Brain*>(data_));
  }

  template <class Any, class... Types>
  Any typed() const {
    return visit_typed<Types...>([](const auto& view) { return Any(view); });
  }

  std::byte* copy_from(const std::byte* from, std::size_t dimension, std::byte* to) const {
    const auto step = strides_[dimension] * static_cast<std::int64_t>(size_);
    for (std::size_t i = 0; i < shape_[dimension]; ++i, from += step) {
      to = dimension + 1 < shape_.size() ? copy_from(from, dimension + 1, to)
                                         : std::copy_n(from, size_, to);
    }
    return to;
  }

  void make_contiguous() {
    std::vector<std::int64_t> dense(shape_.size());
    std::size_t count = 1;
    for (std::size_t i = shape_.size(); i-- != 0; count *= shape_[i])
      dense[i] = static_cast<std::int64_t>(count);
    must(copy_.reserve(detail::checked_mul(count, size_).value_or(SIZE_MAX)));
    copy_from(data_, 0, copy_.data());
    data_ = copy_.data();
    strides_ = dense;
  }

  std::byte* data_;
  nb::dlpack::dtype type_;
  std::size_t size_;
  bool is_empty_;
  std::vector<std::size_t> shape_;
  std::vector<std::int64_t> strides_;  ///< In elements.
  detail::Buffer copy_;
};

}  // namespace bitmill::python
