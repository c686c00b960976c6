#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/multiply_add.hpp"
#include "bitmill/formats/float_codes.hpp"
#include "bitmill/formats/registry.hpp"

namespace bitmill::detail {

/// One block of one row, decoded into the plain numbers of Layout's formula.
template <Format F>
class PlainBlock {
 public:
  static constexpr Layout layout = layout_of<F>;
  static constexpr std::size_t size = layout.weights;

  template <class Decoder = scalar::Policy<F>>
  explicit PlainBlock(const std::byte* bytes, Decoder = {}) {
    Decoder::decode(scalar::Blocks{{bytes}, 0}, sink_);
  }

  float scale() const { return sink_.block_scale; }
  float offset() const { return sink_.block_offset; }
  /// An int, or with `float_groups` a float.
  auto group_scale(std::size_t k) const {
    if constexpr (layout.float_groups) {
      return std::bit_cast<float>(sink_.strip_scales[k / 16]);
    } else {
      return int{static_cast<std::int16_t>(sink_.strip_scales[k / 16])};
    }
  }

  int group_minimum(std::size_t k) const {
    if constexpr (layout.group != 0) return sink_.group_minimums[k / layout.group];
    return 1;
  }

  /// The code less the format's zero.
  int code(std::size_t k) const {
    const std::uint8_t byte = sink_.code_bytes[position_of(k, layout.interleave)];
    if constexpr (layout.codes == Codes::int8) return static_cast<std::int8_t>(byte);
    return byte - layout.zero;
  }

  /// Half scales leave these products exact, so fusing them or not gives the same value.
  float weight(std::size_t k) const {
    if constexpr (layout.codes == Codes::e4m3) return scale() * e4m3_to_float(sink_.code_bytes[k]);
    if constexpr (layout.codes == Codes::nf4) return scale() * nf4_levels[sink_.code_bytes[k]];
    if constexpr (F == Format::A8_F32)
      return multiply_add(scale(), static_cast<float>(code(k)), offset());
    const float scaled = scale() * static_cast<float>(group_scale(k)) * static_cast<float>(code(k));
    if constexpr (layout.offset) return scaled + offset() * static_cast<float>(group_minimum(k));
    return scaled;
  }

  std::array<float, size> weights() const {
    std::array<float, size> values;
    for (std::size_t k = 0; k < size; k += 16) {  // sixteen that share scales vectorize
      for (std::size_t i = 0; i < 16; ++i) values[k + i] = weight(k + i);
    }
    return values;
  }

 private:
  struct Sink {
    float block_scale = 1;
    float block_offset = 0;
    std::array<scalar::Words, size / 16> strip_scales;
    std::array<std::uint8_t, size / 16> group_minimums;
    std::array<std::uint8_t, size> code_bytes;

    void scale(float value) { block_scale = value; }
    void offset(float value) { block_offset = value; }
    void minimums(std::size_t i, scalar::Words four) { write(&group_minimums[4 * i], four); }

    void codes(std::size_t k, const scalar::Strip& strip, scalar::Words scale = 1) {
      write(&code_bytes[k], strip);
      strip_scales[k / 16] = scale;
    }
  };

  Sink sink_;
};

}  // namespace bitmill::detail
