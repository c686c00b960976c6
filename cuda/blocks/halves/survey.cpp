#include "blocks/halves/survey.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "bitmill/gpu/halves_shape.hpp"
#include "half_range.hpp"

namespace bitmill::detail::cu::blocks {
namespace {

/// A policy's sink that notes the largest finite scale, and drops the codes.
template <Format F>
struct LargestScale {
  static constexpr Layout layout = layout_of<F>;

  u32 largest = 0;  ///< The bits of a magnitude.
  float block_scale = 1;

  BITMILL_INLINE void note(float value) {
    if (is_finite(value)) largest = std::max(largest, magnitude_bits(value));
  }

  BITMILL_INLINE void scale(float value) { block_scale = value; }
  /// An offset must fit a half too, even times the largest minimum that a byte holds.
  BITMILL_INLINE void offset(float value) { note(value * (256 * code_unit(layout))); }
  BITMILL_INLINE void minimums(std::size_t /*i*/, u32 /*four*/) {}
  BITMILL_INLINE void codes(std::size_t /*k*/, const scalar::Strip& /*strip*/) {
    note(block_scale);
  }
  BITMILL_INLINE void codes(std::size_t /*k*/, const scalar::Strip& /*strip*/, u32 word) {
    note(block_scale * (layout.float_groups ? std::bit_cast<float>(word)
                                            : static_cast<float>(static_cast<std::int16_t>(word))));
  }
};

struct StripTurns {
  std::uint64_t turns = 0;
  std::uint64_t next = 0;
  std::size_t first_weight = 0;  ///< Of the present block.

  void scale(float /*value*/) {}
  void offset(float /*value*/) {}
  void minimums(std::size_t /*i*/, u32 /*four*/) {}
  void codes(std::size_t k, const scalar::Strip& /*strip*/, u32 /*scale*/ = 0) {
    turns |= next++ << 4 * ((first_weight + k) / gpu_halves::strip_weights);
  }
};

template <Format F, class Sink>
void decode_block(const std::byte* block, Sink& sink) {
  if constexpr (layout_of<F>.codes != Codes::floats)
    scalar::Policy<F>::decode(scalar::Blocks{{block}, 0}, sink);
}

}  // namespace

float row_factor(Format format, const std::byte* row, std::size_t blocks) {
  return visit_format(format, [&](auto f) {
    LargestScale<f.value> sink;
    for (std::size_t block = 0; block < blocks; ++block)
      decode_block<f.value>(row + block * layout_of<f.value>.bytes, sink);
    return std::ldexp(1.0F, half_range_shift(sink.largest));
  });
}

std::uint64_t strip_turns(Format format) {
  return visit_format(format, [](auto f) {
    constexpr Layout layout = layout_of<f.value>;
    constexpr std::array<std::byte, layout.bytes> zeros{};
    StripTurns sink;
    for (; sink.first_weight < unit_shape_of<f.value>.weights; sink.first_weight += layout.weights)
      decode_block<f.value>(zeros.data(), sink);
    return sink.turns;
  });
}

}  // namespace bitmill::detail::cu::blocks
