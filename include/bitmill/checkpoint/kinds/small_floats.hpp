// Checkpoints whose codes are floats of 8 or 4 bits: `fp8`, ModelOpt's, and gpt-oss's `mxfp4`.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "bitmill/checkpoint/layer.hpp"

namespace bitmill::detail::checkpoint {

inline const Tensor& take_fp8_scales(Parts& parts, std::string_view suffix) {
  return parts.take(suffix, {"F32", "F16", "BF16", "F8_E8M0", "U8"});
}

inline Result<Layer> fp8_layer(Parts& parts, const Tensor& codes, const Tensor& scales, Cell cell) {
  if (!parts.ok()) return parts.status();
  Layer layer = along_rows(Values::e4m3, codes, 8, codes.cols());
  set_scales(parts, layer, scales, cell);
  if (scales.count() == 1) {
    layer.in_place = codes.bytes;
    layer.factor = Numbers(scales)[0];
    layer.scale = [](std::size_t, std::size_t) { return 1.0F; };
  }
  return parts.finish(layer);
}

/// Where the config gives no blocks, there is a scale for the tensor or for each row.
inline Result<Layer> fp8_layer(Parts& parts, std::string_view codes_suffix,
                               std::string_view scales_suffix, Cell block) {
  const Tensor &codes = parts.take(codes_suffix, {"F8_E4M3"}),
               &scales = take_fp8_scales(parts, scales_suffix);
  if (block == Cell{} && scales.count() != codes.experts()) block = {1, 0};
  return fp8_layer(parts, codes, scales, block);
}

/// E2M1 codes, two to a byte, with the lower nibble first.
inline Result<Layer> fp4_layer(Parts& parts, Values values, const Tensor& codes,
                               const Tensor& scales) {
  if (!parts.ok()) return parts.status();
  Layer layer =
      along_rows(values, codes, 4, 2 * codes.bytes.size() / (codes.experts() * codes.rows()));
  set_scales(parts, layer, scales, {1, values == Values::mxfp4 ? 32U : 16U});
  return parts.finish(layer);
}

inline Result<Cell> read_block(Json sizes, std::string_view key) {
  const std::vector<Json> two = sizes.values();
  if (two.size() != 2 || two[0].count().value_or(0) == 0 || two[1].count().value_or(0) == 0)
    return unknown_setting(key, sizes);
  return Cell{*two[0].count(), *two[1].count()};
}

/// In spite of its name, `weight_scale_inv` multiplies.
inline Result<Kind> fp8_kind(Json config) {
  if (config["fmt"] && config["fmt"].lowercase() != "e4m3")
    return unknown_setting("fmt", config["fmt"]);
  const Json sizes = config["weight_block_size"];
  const auto block = sizes ? read_block(sizes, "weight_block_size") : Cell{};
  if (!block.ok()) return block.status();
  const auto form = [cell = *block](std::string_view scales, std::string_view codes) {
    return Kind::Form{scales, codes,
                      [=](Parts& parts) { return fp8_layer(parts, codes, scales, cell); }};
  };
  return Kind{{form(".weight_scale_inv", ".weight"), form(".weight_scale", ".weight"),
               form("_proj_scale_inv", "_proj")}};
}

inline Result<Kind> modelopt_kind(Json config) {
  const Json algorithm = config["quant_algo"].or_else(config["quantization"]["quant_algo"]);
  if (!algorithm.is("NVFP4") && !algorithm.is("FP8"))
    return unknown_setting("quant_algo", algorithm);
  const auto describe = [fp8 = algorithm.is("FP8")](Parts& parts) {
    parts.refuse_with(".pre_quant_scale");
    parts.refuse_with(".svdquant_lora_a");
    if (fp8) return fp8_layer(parts, ".weight", ".weight_scale", {});
    const Tensor &codes = parts.take(".weight", {"U8"}),
                 &scales = parts.take(".weight_scale", {"F8_E4M3"});
    const float factor = parts.take_number(".weight_scale_2");
    auto layer = fp4_layer(parts, Values::nvfp4, codes, scales);
    if (layer.ok()) layer->factor = factor;
    return layer;
  };
  return Kind{{{".weight_scale", ".weight", describe}}};
}

/// The codes are [experts, N, K / 32, 16].
inline Result<Kind> mxfp4_kind(Json /*config*/) {
  const auto describe = [](Parts& parts) -> Result<Layer> {
    Tensor codes = parts.take("_blocks", {"U8"});
    const Tensor& scales = parts.take("_scales", {"U8", "F8_E8M0"});
    if (codes.shape.size() < 3 || codes.cols() != 16)
      parts.fail(invalid_file(codes.described(), ", but should be [experts, N, K / 32, 16]"));
    if (!parts.ok()) return parts.status();
    codes.shape.pop_back();
    return fp4_layer(parts, Values::mxfp4, codes, scales);
  };
  return Kind{{{"_blocks", "", describe}}};
}

}  // namespace bitmill::detail::checkpoint
