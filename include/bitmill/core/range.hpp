#pragma once

#include <algorithm>
#include <cstddef>

namespace bitmill::detail {

struct Range {
  std::size_t begin;
  std::size_t end;

  std::size_t size() const { return end - begin; }
  Range piece(std::size_t from, std::size_t length) const {
    return {from, (std::min)(from + length, end)};
  }
  Range shifted(std::size_t by) const { return {begin + by, end + by}; }

  /// What lies in both. They must have something in common.
  Range within(Range other) const {
    return {(std::max)(begin, other.begin), (std::min)(end, other.end)};
  }
};

}  // namespace bitmill::detail
