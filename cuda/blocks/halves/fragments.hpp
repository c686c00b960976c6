// Weights decoded to halves, straight into the registers that tensor cores read.
//
// An mma gives lane 4g + t two rows of W and four of its sixteen k. Which k those are is free, so
// long as X follows. Here the four lanes of a row take four different units, and each runs the
// format's policy on its own:
//
//                       unit 4s    unit 4s + 1   unit 4s + 2   unit 4s + 3      one step, s
//     rows 2g, 2g + 1 | lane 4g  | lane 4g + 1 | lane 4g + 2 | lane 4g + 3 |    of a band of 16
//     rows
//
// Each strip that the policy hands over, 16 codes in four words, then feeds four mma. tokens.hpp
// puts X in that order.
//
// A code is not converted. Alone in 16 bits it already is a subnormal half, code · 2⁻²⁴, so one
// multiply-add by the group's scale and offset makes two weights. A power of two for each row
// brings those scales to the top of a half's range, and is taken out of the finished sums.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/gpu/halves_shape.hpp"
#include "blocks/halves/pair_policies.hpp"
#include "blocks/halves/survey.hpp"
#include "blocks/unit.hpp"

namespace bitmill::detail::cu::blocks {

using namespace gpu_halves;

/// The 16-row operands of the four mma of one strip.
using Fragments = Vec<u32, 4>[4];

/// One byte of each of NF4's levels, as halves.
constexpr std::array<std::uint8_t, 16> nf4_half_bytes(unsigned byte) {
  std::array<std::uint8_t, 16> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<std::uint8_t>(float_to_half(nf4_levels[i]) >> 8 * byte);
  return bytes;
}

/// A policy's sink that calls `take(number, fragments)` for each strip of a unit.
template <Format F, class Take>
class FragmentSink {
 public:
  /// `factors` are the rows' powers of two.
  BITMILL_DEVICE FragmentSink(pairs::Floats factors, Take& take) : factors_(factors), take_(take) {}

  BITMILL_DEVICE void scale(pairs::Floats value) { scale_ = value * factors_; }
  BITMILL_DEVICE void offset(pairs::Floats value) {
    offset_ = value * (factors_ * pairs::splat(code_unit(layout)));
    if (is_signed) offset_ = offset_ - scale_ * pairs::splat(128 * code_unit(layout));
  }
  BITMILL_DEVICE void minimums(std::size_t i, pairs::Words four) { minimums_[i] = four; }

  BITMILL_DEVICE void codes(std::size_t /*k*/, const pairs::Strip& strip) {
    if (strips_ % (layout.weights / strip_weights) == 0) open_span(scale_, offset_);
    decode(strip);
  }

  BITMILL_DEVICE void codes(std::size_t k, const pairs::Strip& strip, pairs::Words scale) {
    if (k % layout.group == 0) {
      const auto own = [&](int r) { return static_cast<float>(group_scale<F>(scale.row[r])); };
      open_span(scale_ * pairs::both(own), offset_ * minimum(k / layout.group));
    }
    decode(strip);
  }

 private:
  static constexpr Layout layout = layout_of<F>;
  static constexpr bool is_signed = layout.codes == Codes::int8;
  static constexpr int shift = code_shift(layout);
  static constexpr u32 zero = is_signed ? 128 : layout.zero << shift;
  static_assert(zero == 0 || is_signed || !layout.offset);

  BITMILL_DEVICE pairs::Floats minimum(std::size_t group) const {
    if (!layout.offset) return {};
    const pairs::Words four = minimums_[group / 4];
    return pairs::both(
        [&](int r) { return static_cast<float>(four.row[r] >> (group % 4 * 8) & 0xFF); });
  }

  BITMILL_DEVICE void open_span(pairs::Floats scale, pairs::Floats offset) {
    scales_ = ptx::pack_half(scale.row[0], scale.row[1]);
    offsets_ = layout.offset ? ptx::pack_half(offset.row[0], offset.row[1])
                             : ptx::multiply_halves(scales_, (0x8000 | zero) * 0x10001);
  }

  /// The even codes as halves, and then the odd ones.
  static BITMILL_DEVICE Vec<u32, 2> spread(u32 four) {
    if constexpr (layout.codes == Codes::e4m3) {
      return {e4m3_halves(four), e4m3_halves(four >> 8)};
    } else if constexpr (layout.codes == Codes::nf4) {
      constexpr auto lows = nf4_half_bytes(0), highs = nf4_half_bytes(1);
      const u32 low = ops::translate(four, lows), high = ops::translate(four, highs);
      return {ptx::prmt(low, high, 0x6240), ptx::prmt(low, high, 0x7351)};
    } else {
      const u32 bytes = is_signed ? four ^ 0x8080'8080 : four << shift;
      return {bytes & 0x00FF'00FF, ptx::prmt(bytes, 0, 0x4341)};
    }
  }

  BITMILL_DEVICE void decode(const pairs::Strip& strip) {
    Fragments fragments;
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 8; ++i) {
      const unsigned word = i / 2, row = i % 2;
      const u32 four = strip.word[word].row[row];
      const Vec<u32, 2> halves = spread(four);
      const u32 scale = ptx::repeat_half(scales_, row);
      const u32 offset = ptx::repeat_half(offsets_, row);
      fragments[word][row] = ptx::fma_halves(halves[0], scale, offset);
      fragments[word][2 + row] = ptx::fma_halves(halves[1], scale, offset);
    }
    take_(strips_++, fragments);
  }

  pairs::Floats factors_;
  Take& take_;
  unsigned strips_ = 0;
  pairs::Floats scale_{};
  pairs::Floats offset_{};
  pairs::Words minimums_[4] = {};
  u32 scales_ = 0;  ///< Of the present span: a half for each row.
  u32 offsets_ = 0;
};

}  // namespace bitmill::detail::cu::blocks
