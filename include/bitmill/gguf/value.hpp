// Metadata values, as views into the file. They are valid as long as their GgufFile is.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <limits>
#include <string_view>
#include <utility>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/gguf/cursor.hpp"
#include "bitmill/gguf/encoding.hpp"

namespace bitmill {

class GgufArray;
class GgufValue;

namespace detail::gguf {

/// Checks one value and moves past it. Nothing else makes a GgufValue from bytes.
inline Result<GgufValue> read_value(Cursor& cursor, GgufType type);

template <class T>
concept MetadataType = std::integral<T> || std::floating_point<T> ||
    std::same_as<T, std::string_view> || std::same_as<T, GgufArray>;

}  // namespace detail::gguf

/// A number, a boolean, a string or an array.
class GgufValue {
 public:
  /// An empty string.
  GgufValue() = default;

  GgufType type() const { return type_; }

  /// The value as a T, or an error if it is of another kind:
  ///   an integer type    from any integer that it can hold, since writers differ on the width
  ///   float, double      from f32 or f64, rounded if need be
  ///   bool, std::string_view, GgufArray    from a boolean, a string, an array
  template <detail::gguf::MetadataType T>
  Result<T> as() const {
    if constexpr (std::same_as<T, bool>) {
      if (type_ != GgufType::boolean) return mismatch("a boolean");
      return stored<std::uint8_t>() != 0;
    } else if constexpr (std::integral<T>) {
      return as_integer<T>();
    } else if constexpr (std::floating_point<T>) {
      if (type_ == GgufType::f32) return static_cast<T>(stored<float>());
      if (type_ == GgufType::f64) return static_cast<T>(stored<double>());
      return mismatch("a float");
    } else if constexpr (std::same_as<T, std::string_view>) {
      if (type_ != GgufType::string) return mismatch("a string");
      return detail::as_text(bytes_);
    } else {
      if (type_ != GgufType::array) return mismatch("an array");
      detail::gguf::Cursor cursor(bytes_);
      const auto head = detail::gguf::read_array_head(cursor);
      if (!head.ok()) return head.status();
      return T(*head, cursor);
    }
  }

 private:
  friend Result<GgufValue> detail::gguf::read_value(detail::gguf::Cursor&, GgufType);

  GgufValue(GgufType type, detail::Bytes bytes) : type_(type), bytes_(bytes) {}

  template <class Number>
  Number stored() const {
    return detail::read<Number>(bytes_.data());
  }

  template <class T>
  Result<T> as_integer() const {
    switch (type_) {
      case GgufType::u8: return narrow<T>(stored<std::uint8_t>());
      case GgufType::i8: return narrow<T>(stored<std::int8_t>());
      case GgufType::u16: return narrow<T>(stored<std::uint16_t>());
      case GgufType::i16: return narrow<T>(stored<std::int16_t>());
      case GgufType::u32: return narrow<T>(stored<std::uint32_t>());
      case GgufType::i32: return narrow<T>(stored<std::int32_t>());
      case GgufType::u64: return narrow<T>(stored<std::uint64_t>());
      case GgufType::i64: return narrow<T>(stored<std::int64_t>());
      default: return mismatch("an integer");
    }
  }

  template <class T, class Stored>
  static Result<T> narrow(Stored number) {
    if (std::in_range<T>(number)) return static_cast<T>(number);
    return detail::invalid_argument("the value ", number, " lies outside ",
                                    (std::numeric_limits<T>::min)(), " to ",
                                    (std::numeric_limits<T>::max)());
  }

  Status mismatch(std::string_view wanted) const {
    return detail::invalid_argument("the value has type ", detail::gguf::traits(type_).name,
                                    ", which is not ", wanted);
  }

  GgufType type_ = GgufType::string;
  detail::Bytes bytes_;  ///< Its encoding; for a string, without the length.
};

/// Values of one type. Strings and arrays vary in size, so an array is walked, not indexed.
class GgufArray {
 public:
  class Iterator {
   public:
    using iterator_concept = std::forward_iterator_tag;
    using iterator_category = std::input_iterator_tag;
    using value_type = GgufValue;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = GgufValue;

    Iterator() = default;

    GgufValue operator*() const { return current_; }
    bool operator==(const Iterator& other) const { return left_ == other.left_; }

    Iterator& operator++() {
      --left_;
      read_current();
      return *this;
    }

    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }

   private:
    friend GgufArray;

    explicit Iterator(const GgufArray& array)
        : rest_(array.elements_), type_(array.element_type()), left_(array.size()) {
      read_current();
    }

    void read_current() {
      if (left_ == 0) return;
      // Every element was checked at open; only a file rewritten since then can fail here.
      const Result<GgufValue> value = detail::gguf::read_value(rest_, type_);
      current_ = value.ok() ? *value : GgufValue();
    }

    detail::gguf::Cursor rest_;
    GgufType type_ = GgufType::u8;
    std::size_t left_ = 0;
    GgufValue current_;
  };

  GgufType element_type() const { return head_.element_type; }
  std::size_t size() const { return head_.size; }
  Iterator begin() const { return Iterator(*this); }
  Iterator end() const { return {}; }

 private:
  friend GgufValue;

  GgufArray(detail::gguf::ArrayHead head, detail::gguf::Cursor elements)
      : head_(head), elements_(elements) {}

  detail::gguf::ArrayHead head_;
  detail::gguf::Cursor elements_;
};

/// One entry of a file's metadata.
struct GgufKeyValue {
  std::string_view key;
  GgufValue value;
};

inline Result<GgufValue> detail::gguf::read_value(Cursor& cursor, GgufType type) {
  const Bytes start = cursor.rest();
  if (Status status = skip_values(cursor, type, 1); !status.ok()) return status;
  const Bytes encoded = start.first(start.size() - cursor.rest().size());
  return GgufValue(type, encoded.subspan(type == GgufType::string ? sizeof(std::uint64_t) : 0));
}

}  // namespace bitmill
