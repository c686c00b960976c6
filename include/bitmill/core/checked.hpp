// Size arithmetic that reports overflow instead of wrapping.
#pragma once

#include <concepts>
#include <cstddef>
#include <limits>
#include <optional>

namespace bitmill::detail {

template <std::unsigned_integral T>
constexpr std::optional<T> checked_add(T a, T b) {
  if (a > (std::numeric_limits<T>::max)() - b) return std::nullopt;
  return a + b;
}

template <std::unsigned_integral T>
constexpr std::optional<T> checked_mul(T a, T b) {
  if (b != 0 && a > (std::numeric_limits<T>::max)() / b) return std::nullopt;
  return a * b;
}

/// How far `count` runs of `length` reach when they start `stride` apart.
constexpr std::optional<std::size_t> checked_extent(std::size_t count, std::size_t stride,
                                                    std::size_t length) {
  if (count == 0 || length == 0) return 0;
  const auto last_start = checked_mul(count - 1, stride);
  return last_start ? checked_add(*last_start, length) : std::nullopt;
}

constexpr std::size_t ceil_div(std::size_t a, std::size_t b) { return a / b + (a % b != 0); }

constexpr std::size_t round_up(std::size_t a, std::size_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace bitmill::detail
