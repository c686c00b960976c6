// bitsandbytes' NF4. Its blocks run over the flattened matrix, with the higher nibble first, and a
// tensor of JSON text holds the shape. Nested, each scale is itself a code with a scale.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "bitmill/checkpoint/layer.hpp"

namespace bitmill::detail::checkpoint {

inline constexpr std::string_view nf4_state = ".weight.quant_state.bitsandbytes__nf4";

/// The scale of each of so many blocks.
inline std::function<float(std::size_t)> nf4_scales(Parts& parts, Json state, std::size_t blocks) {
  const bool nested = parts.has(".weight.nested_absmax");
  const Tensor& inner = parts.take(".weight.absmax", {nested ? "U8" : "F32"});
  parts.expect(inner, 1, 1, blocks);
  if (!nested) return [numbers = Numbers(inner)](std::size_t block) { return numbers[block]; };

  const Tensor &outer = parts.take(".weight.nested_absmax", {"F32"}),
               &map = parts.take(".weight.nested_quant_map", {"F32"});
  const std::size_t run = state["nested_blocksize"].count().value_or(0);
  const double offset = state["nested_offset"].number().value_or(HUGE_VAL);
  if (run == 0 || std::abs(offset) > 1e38) {
    parts.fail(
        invalid_file("its quant_state has no nested_blocksize or nested_offset: ", state.shown()));
    return {};
  }
  parts.expect(outer, 1, 1, ceil_div(blocks, run));
  parts.expect(map, 1, 1, 256);
  return [&inner, run, offset = static_cast<float>(offset), scales = Numbers(outer),
          levels = Numbers(map)](std::size_t block) {
    const volatile float product =
        levels[read<std::uint8_t>(&inner.bytes[block])] * scales[block / run];  // never fused
    return product + offset;
  };
}

inline Result<Layer> nf4_layer(Parts& parts) {
  const Tensor &codes = parts.take(".weight"), &levels = parts.take(".weight.quant_map", {"F32"});
  const auto text = parse_object(as_text(parts.take(nf4_state, {"U8"}).bytes));
  if (!parts.ok()) return parts.status();
  if (!text.ok()) return within(text.status(), "its quant_state");
  const Json state = *text;
  const std::vector<Json> shape = state["shape"].values();
  const std::size_t length = state["blocksize"].count().value_or(0);
  const std::size_t rows = shape.size() == 2 ? shape[0].count().value_or(0) : 0;
  const std::size_t cols = shape.size() == 2 ? shape[1].count().value_or(0) : 0;
  if (length == 0 || ceil_div(checked_mul(rows, cols).value_or(0), 2) != codes.bytes.size())
    return invalid_file(codes.described(), ", at odds with its quant_state of ", state.shown());
  if (!std::ranges::equal(levels.bytes, std::as_bytes(std::span(nf4_levels))))
    parts.fail(unsupported("its quant_map is not that of NF4"));
  if (length % 64 != 0) parts.fail(unknown_setting("blocksize", state["blocksize"]));

  Layer layer{.values = Values::nf4,
              .rows = rows,
              .cols = cols,
              .bits = 4,
              .group = std::gcd(cols, length)};
  layer.codes = [cols, data = codes.bytes.data()](Range some, std::uint8_t* to) {
    const std::byte* const from = data + some.begin * cols / 2;
    const std::size_t count = some.size() * cols;
    for (std::size_t i = 0; i < count / 2; ++i) {
      const unsigned both = read<std::uint8_t>(from + i);
      write(to + 2 * i, static_cast<std::uint16_t>(both >> 4 | (both & 15) << 8));
    }
    if (count % 2 != 0) to[count - 1] = static_cast<std::uint8_t>(from[count / 2] >> 4);
  };
  layer.scale = [=, each = layer.group,
                 of_block = nf4_scales(parts, state, ceil_div(rows * cols, length))](
                    std::size_t row, std::size_t group) {
    return of_block((row * cols + group * each) / length);
  };
  return parts.finish(layer);
}

inline Result<Kind> bitsandbytes_kind(Json config) {
  if (config["load_in_8bit"].is(true))
    return unknown_setting("load_in_8bit", config["load_in_8bit"]);
  const Json type = config["bnb_4bit_quant_type"];
  if (!type.is("nf4")) return unknown_setting("bnb_4bit_quant_type", type);
  return Kind{{{nf4_state, ".weight", nf4_layer}}};
}

}  // namespace bitmill::detail::checkpoint
