// What the half-precision kernels must know of a matrix, which the upload finds out.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/format.hpp"
#include "bitmill/formats/float_codes.hpp"
#include "bitmill/formats/layout.hpp"

namespace bitmill::detail::cu::blocks {

/// Codes move to the top of their byte, so that small weights stay clear of a half's underflow.
constexpr int code_shift(const Layout& layout) {
  if (layout.codes != Codes::biased) return 0;
  return std::countl_zero(static_cast<std::uint8_t>(layout.max_code));
}

/// What a code of 1 is worth as a half.
constexpr float code_unit(const Layout& layout) {
  if (layout.codes == Codes::e4m3) return 1 / e4m3_per_half;
  if (layout.codes == Codes::nf4) return 1;
  return 0x1p-24F * static_cast<float>(1 << code_shift(layout));
}

/// The power of two that a row's scales are multiplied by. The row is whole blocks.
float row_factor(Format format, const std::byte* row, std::size_t blocks);

/// The order in which a policy hands over the strips of a unit. Nibble i is strip i's turn.
std::uint64_t strip_turns(Format format);

}  // namespace bitmill::detail::cu::blocks
