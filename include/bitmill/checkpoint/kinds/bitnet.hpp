// BitNet and its kin. `weight` is [N / 4, K], and bits 2i and 2i + 1 of its row r belong to row
// r + i * N / 4. `weight_scale` divides, or for `autobitlinear` multiplies.
#pragma once

#include <cstddef>
#include <cstdint>

#include "bitmill/checkpoint/layer.hpp"

namespace bitmill::detail::checkpoint {

inline Result<Layer> bitnet_layer(Parts& parts, bool multiplies) {
  const Tensor& codes = parts.take(".weight", {"U8"});
  const float scale = parts.take_number(".weight_scale");
  const std::size_t quarter = codes.rows(), cols = codes.cols();
  parts.expect(codes, 1, quarter, cols);
  const auto unpack = [=, data = codes.bytes.data()](Range rows, std::uint8_t* to) {
    for (std::size_t row = rows.begin; row < rows.end; ++row, to += cols) {
      const std::byte* const from = data + row % quarter * cols;
      const std::size_t shift = row / quarter * 2;
      std::size_t k = 0;
      for (; k + 8 <= cols; k += 8)
        write(to + k, read<std::uint64_t>(from + k) >> shift & 0x0303'0303'0303'0303);
      for (; k < cols; ++k) to[k] = static_cast<std::uint8_t>(from[k] >> shift & std::byte{3});
    }
  };
  return parts.finish({.values = Values::trits,
                       .rows = 4 * quarter,
                       .cols = cols,
                       .bits = 2,
                       .group = cols,
                       .codes = unpack,
                       .scale = [](std::size_t, std::size_t) { return 1.0F; },
                       .zero = [](std::size_t, std::size_t) { return 1; },
                       .factor = multiplies ? scale : 1 / scale});
}

inline Result<Kind> bitnet_kind(Json config) {
  const Json type = config["linear_class"], mode = config["quantization_mode"];
  const bool multiplies = type.is("autobitlinear");
  if (type && !multiplies && !type.is("bitlinear")) return unknown_setting("linear_class", type);
  if (multiplies && mode && !mode.is("offline")) return unknown_setting("quantization_mode", mode);
  if (config["use_rms_norm"].is(true))
    return unknown_setting("use_rms_norm", config["use_rms_norm"]);
  return Kind{{{".weight_scale", ".weight",
                [=](Parts& parts) { return bitnet_layer(parts, multiplies); }}}};
}

}  // namespace bitmill::detail::checkpoint
