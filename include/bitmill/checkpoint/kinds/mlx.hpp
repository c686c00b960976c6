// MLX: streams along the rows of `weight`, with `scales` and `biases`. A key of the config that
// names a layer holds that layer's own settings.
#pragma once

#include <cstddef>

#include "bitmill/checkpoint/kinds/small_floats.hpp"

namespace bitmill::detail::checkpoint {

inline Result<Layer> mlx_layer(Parts& parts, Json config) {
  const Json own = config[parts.prefix()].is_object() ? config[parts.prefix()] : config;
  const Json mode = own["mode"], group = own["group_size"].or_else(config["group_size"]);
  const Json width = own["bits"].or_else(config["bits"]);
  const Tensor& codes = parts.take(".weight", {"U32"});
  parts.refuse_with(".signs");
  if (mode.is("mxfp4"))
    return fp4_layer(parts, Values::mxfp4, codes, parts.take(".scales", {"U8"}));

  const std::size_t bits = width.count().value_or(0);
  if (mode && !mode.is("affine")) parts.fail(unknown_setting("mode", mode));
  if (bits < 2 || bits == 7 || bits > 8) parts.fail(unknown_setting("bits", width));
  if (group.count().value_or(0) == 0) parts.fail(unknown_setting("group_size", group));
  const Tensor &scales = parts.take_floats(".scales"), &biases = parts.take_floats(".biases");
  if (!parts.ok()) return parts.status();
  if (codes.cols() * 32 % bits != 0)
    return invalid_file("the config is at odds with the tensors: ", codes.described(),
                        ", which holds no whole codes of ", bits, " bits");

  Layer layer = along_rows(Values::integers, codes, bits, codes.cols() * 32 / bits);
  set_scales(parts, layer, biases, {1, *group.count()});
  layer.bias = layer.scale;
  set_scales(parts, layer, scales, {1, *group.count()});
  return parts.finish(layer);
}

inline Result<Kind> mlx_kind(Json config) {
  return Kind{
      {{".scales", ".weight", [config](Parts& parts) { return mlx_layer(parts, config); }}}};
}

}  // namespace bitmill::detail::checkpoint
