// compressed-tensors, which llm-compressor writes. Each of its `config_groups` has a format.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "bitmill/checkpoint/kinds/small_floats.hpp"

namespace bitmill::detail::checkpoint {

struct Scheme {
  Values values;
  bool packed;  ///< Whether the codes are in `weight_packed`, and not in `weight`.
  std::size_t bits;
  Cell cell;
  bool symmetric;

  bool operator==(const Scheme&) const = default;
};

inline Result<Cell> read_strategy(Json weights) {
  const Json strategy = weights["strategy"], group = weights["group_size"];
  if (strategy.is("tensor")) return Cell{};
  if (strategy.is("channel")) return Cell{1, 0};
  if (strategy.is("block")) return read_block(weights["block_structure"], "block_structure");
  if (!strategy.is("group") && !strategy.is("tensor_group"))
    return unknown_setting("strategy", strategy);
  if (group.count().value_or(0) == 0) return unknown_setting("group_size", group);
  return Cell{1, *group.count()};
}

inline Result<Scheme> read_scheme(Json format, Json weights) {
  const auto cell = read_strategy(weights);
  if (!cell.ok()) return cell.status();
  const std::size_t bits = weights["num_bits"].count().value_or(0);
  const bool floats = weights["type"].is("float"), symmetric = !weights["symmetric"].is(false);
  const auto scheme = [&](Values values, bool packed, bool known) -> Result<Scheme> {
    if (known && floats == (values != Values::integers))
      return Scheme{values, packed, packed ? bits : 8, *cell, symmetric};
    return unsupported("bitmill does not read ", format.shown(), " weights whose type is ",
                       weights["type"].shown(), " and whose num_bits is ",
                       weights["num_bits"].shown(), symmetric ? "" : ", with zero points");
  };
  if (format.is("pack-quantized"))
    return scheme(Values::integers, true, bits >= 2 && bits <= 8 && bits != 7);
  if (format.is("nvfp4-pack-quantized")) return scheme(Values::nvfp4, true, bits == 4 && symmetric);
  if (format.is("mxfp4-pack-quantized")) return scheme(Values::mxfp4, true, bits == 4 && symmetric);
  if (!is_among(format.text(), {"int-quantized", "float-quantized", "naive-quantized"}))
    return unknown_setting("format", format);
  return floats ? scheme(Values::e4m3, false, bits == 8 && symmetric)
                : scheme(Values::integers, false, bits >= 1 && bits <= 8);
}

/// Version 0.13 of the writer padded each word where the bits do not divide 32.
inline std::size_t packed_words(std::size_t count, std::size_t bits, bool padded) {
  return padded ? ceil_div(count, 32 / bits) : ceil_div(count * bits, 32);
}

inline void set_packed_zeros(Parts& parts, Layer& layer, const Scheme& scheme, bool padded) {
  if (scheme.symmetric) {
    layer.zero = [middle = 1 << (layer.bits - 1)](std::size_t, std::size_t) { return middle; };
    return;
  }
  const Tensor& zeros = parts.take(".weight_zero_point", {"I32"});
  parts.expect(zeros, layer.experts, packed_words(layer.rows, layer.bits, padded), layer.groups());
  layer.zero = [&zeros, padded, bits = layer.bits, each = layer.rows](std::size_t row,
                                                                      std::size_t group) {
    const std::size_t first = row / each * zeros.rows() * zeros.cols() + group;
    return Stream{zeros.bytes.data() + 4 * first, bits, 4 * zeros.cols(), padded}[row % each];
  };
}

/// Codes and zero points are both signed, and both gain 128.
inline void set_signed_codes(Parts& parts, Layer& layer, const Scheme& scheme) {
  layer.codes = [stored = layer.codes, cols = layer.cols](Range rows, std::uint8_t* to) {
    stored(rows, to);
    for (std::size_t i = 0; i < rows.size() * cols; ++i) to[i] ^= 0x80;
  };
  layer.zero = [](std::size_t, std::size_t) { return 128; };
  if (scheme.symmetric) return;
  const Tensor& zeros = parts.take(".weight_zero_point", {"I8"});
  if (!scheme.cell.fits(layer, zeros))
    parts.fail(invalid_file(zeros.described(), ", unlike the scales"));
  layer.zero = [&zeros, at = scheme.cell.divide(layer)](std::size_t row, std::size_t group) {
    return 128 + read<std::int8_t>(&zeros.bytes[at(row, group)]);
  };
}

/// K, which packing may have rounded up.
inline std::size_t unpacked_cols(Parts& parts, const Tensor& codes) {
  if (codes.type != "I32") return codes.cols() * (codes.type == "U8" ? 2 : 1);
  const Tensor& shape = parts.take(".weight_shape", {"I64", "I32"});
  parts.expect(shape, 1, 1, codes.shape.size());
  if (!parts.ok()) return 0;
  const std::size_t last = shape.bytes.size() - shape.bytes.size() / shape.count();
  return read<std::uint32_t>(&shape.bytes[last]);
}

inline Result<Layer> compressed_layer(Parts& parts, const std::vector<Scheme>& schemes) {
  const bool packed = parts.has(".weight_packed");
  const Tensor& codes = packed ? parts.take(".weight_packed", {"I32", "U8"})
                               : parts.take(".weight", {"I8", "F8_E4M3"});
  const Tensor& scales = codes.type == "U8"
                             ? parts.take(".weight_scale", {"F8_E4M3", "U8", "F8_E8M0"})
                             : parts.take_floats(".weight_scale");
  const std::size_t cols = unpacked_cols(parts, codes);
  if (!parts.ok()) return parts.status();
  const Values values = codes.type == "U8"
                            ? (scales.type == "F8_E4M3" ? Values::nvfp4 : Values::mxfp4)
                        : codes.type == "F8_E4M3" ? Values::e4m3
                                                  : Values::integers;
  const bool words = codes.type == "I32", has_zeros = parts.has(".weight_zero_point");
  const auto with = [&](std::size_t bits, bool padded) {
    return codes.cols() == packed_words(cols, bits, padded);
  };

  // Symmetric layers of old writers have zero points too, which are all 0.
  const auto like = [&](const Scheme& s) {
    return s.values == values && s.packed == packed && cols != 0 &&
           s.cell.fits(along_rows(values, codes, s.bits, cols), scales) &&
           (!words || with(s.bits, false) || with(s.bits, true));
  };
  const bool asymmetric =
      has_zeros && std::any_of(schemes.begin(), schemes.end(),
                               [&](const Scheme& s) { return like(s) && !s.symmetric; });
  const auto scheme = fitting(schemes, codes, scales, [&](const Scheme& s) {
    return like(s) && s.symmetric != asymmetric;
  });
  if (!scheme.ok()) return scheme.status();
  if (has_zeros && !asymmetric) {
    const Tensor& zeros = parts.take(".weight_zero_point");
    if (std::any_of(zeros.bytes.begin(), zeros.bytes.end(),
                    [](std::byte b) { return b != std::byte{0}; }))
      parts.fail(invalid_file("the config is at odds with the tensors: it says symmetric, but ",
                              quote(zeros.name), " is not all 0"));
  }

  const bool padded = words && !with(scheme->bits, false);
  auto layer = values == Values::integers ? along_rows(values, codes, scheme->bits, cols, padded)
               : values == Values::e4m3   ? fp8_layer(parts, codes, scales, scheme->cell)
                                          : fp4_layer(parts, values, codes, scales);
  if (!layer.ok()) return layer;
  if (values == Values::nvfp4) layer->factor = 1 / parts.take_number(".weight_global_scale");
  if (values == Values::integers) {
    set_scales(parts, *layer, scales, scheme->cell);
    words ? set_packed_zeros(parts, *layer, *scheme, padded)
          : set_signed_codes(parts, *layer, *scheme);
  }
  if (parts.has(".weight_g_idx")) {
    const Tensor& order = parts.take(".weight_g_idx", {"I32"});
    parts.expect(order, 1, 1, cols);
    // Until the order is known, it is all -1.
    if (parts.ok() && read<std::int32_t>(order.bytes.data()) != -1) layer->group_of_column = &order;
  }
  return parts.finish(*layer);
}

inline Result<Kind> compressed_tensors_kind(Json config) {
  const Json transforms = config["transform_config"],
             sparsity = config["sparsity_config"]["format"];
  if (!transforms["config_groups"].or_else(transforms).values().empty())
    return unknown_setting("transform_config", transforms);
  if (sparsity && !sparsity.is("dense")) return unknown_setting("sparsity_config.format", sparsity);
  std::vector<Scheme> schemes;
  for (const Json group : config["config_groups"].values()) {
    if (!group["weights"]) continue;
    const auto scheme = read_scheme(group["format"].or_else(config["format"]), group["weights"]);
    const Status status = scheme.ok() ? add_setting(schemes, *scheme) : scheme.status();
    if (!status.ok()) return status;
  }
  if (schemes.empty()) return Kind{};  // only the cache or the activations are quantized
  return Kind{{{".weight_scale", ".weight",
                [schemes](Parts& parts) { return compressed_layer(parts, schemes); }}}};
}

}  // namespace bitmill::detail::checkpoint
