#pragma once

#include "vec.hpp"

namespace bitmill::detail::cu {

/// The exponent of a power of two that brings a magnitude with these bits to between 2¹⁴ and 2¹⁵,
/// which leaves most of a half's range to smaller values.
constexpr int half_range_shift(u32 largest) {
  const int shift = 127 + 14 - static_cast<int>(largest >> 23);
  return shift < 126 ? shift : 126;
}

}  // namespace bitmill::detail::cu
