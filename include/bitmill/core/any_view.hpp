// Views whose kind of float is known only at run time.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/element.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/core/rows.hpp"
#include "bitmill/core/views.hpp"

namespace bitmill {
namespace detail {

template <class T>
concept AnyFloat = std::same_as<T, float> || std::same_as<T, Half> || std::same_as<T, Bfloat16>;

template <AnyFloat T>
inline constexpr Element element_of = std::same_as<T, float>  ? Element::f32
                                      : std::same_as<T, Half> ? Element::f16
                                                              : Element::bf16;

/// Reads `count` elements that lie `stride` bytes apart.
inline void read_floats(Element element, const std::byte* from, std::size_t stride,
                        std::size_t count, void* to) {
  const auto each = [&](auto convert) {
    for (std::size_t i = 0; i < count; ++i)
      write(skip_bytes(to, i * sizeof(float)), convert(from + i * stride));
  };
  if (element == Element::f32 && stride == sizeof(float) && count != 0)
    return void(std::memcpy(to, from, count * stride));
  if (element == Element::f32) return each([](auto* at) { return read<float>(at); });
  if (element == Element::f16)
    return each([](auto* at) { return half_to_float(read<Half>(at).bits); });
  each([](auto* at) { return bfloat_to_float(read<Bfloat16>(at).bits); });
}

/// The reverse, rounding to nearest.
inline void write_floats(Element element, const float* from, std::size_t count, std::byte* to,
                         std::size_t stride) {
  const auto each = [&](auto convert) {
    for (std::size_t i = 0; i < count; ++i) write(to + i * stride, convert(from[i]));
  };
  if (element == Element::f32 && stride == sizeof(float) && count != 0)
    return void(std::memcpy(to, from, count * stride));
  if (element == Element::f32) return each([](float value) { return value; });
  if (element == Element::f16) return each([](float value) { return float_to_half(value); });
  each([](float value) { return float_to_bfloat(value); });
}

/// `Void` is void or const void.
template <class Void>
struct AnyView {
  Element element = Element::f32;
  BatchView<Void> view;

  AnyView() = default;

  template <class T>
  explicit AnyView(BatchView<T> v)
      : element(element_of<std::remove_const_t<T>>), view{v.data, v.batch,  v.seq,
                                                          v.cols, v.stride, v.batch_stride} {}

  template <class T>
  explicit AnyView(MatrixView<T> v) : AnyView(as_batch(v)) {}

  Result<RowsOf<Void>> checked(std::string_view what, std::size_t col_limit) const {
    return element == Element::f32 ? checked_rows(what, as<float>(), col_limit)
                                   : checked_rows(what, as<Half>(), col_limit);
  }

 private:
  template <class Plain, class T = std::conditional_t<std::is_const_v<Void>, const Plain, Plain>>
  BatchView<T> as() const {
    return {static_cast<T*>(view.data), view.batch, view.seq, view.cols, view.stride,
            view.batch_stride};
  }
};

struct ViewAccess {
  static const auto& view(const auto& any) { return any.view_; }
};

template <class View>
inline constexpr bool is_view = false;
template <class T>
inline constexpr bool is_view<MatrixView<T>> = true;
template <class T>
inline constexpr bool is_view<BatchView<T>> = true;

template <class View>
using ElementOf = std::remove_pointer_t<decltype(View::data)>;

/// A MatrixView or BatchView of float, Half or Bfloat16.
template <class View>
concept InputView = is_view<View> && AnyFloat<std::remove_const_t<ElementOf<View>>>;

template <class View>
concept OutputView = is_view<View> && AnyFloat<ElementOf<View>>;

}  // namespace detail

/// A borrowed matrix or batch of float, Half or Bfloat16 to read.
class AnyMatrix {
 public:
  template <detail::InputView View>
  AnyMatrix(const View& view) : view_(view) {}

 private:
  friend struct detail::ViewAccess;

  detail::AnyView<const void> view_;
};

/// The same to write to.
class AnyOutput {
 public:
  template <detail::OutputView View>
  AnyOutput(const View& view) : view_(view) {}

 private:
  friend struct detail::ViewAccess;

  detail::AnyView<void> view_;
};

}  // namespace bitmill
