// GPTQ and AWQ, which store a layer transposed:
//
//             qweight                              qzeros [groups, N * bits / 32]
//     GPTQ    [K * bits / 32, N], down a column    a stream along each row, in version 1 less one
//     AWQ     [K, N / 8], along a row              the same. Both have AWQ's order within a word.
//
// The scales are [groups, N].
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "bitmill/checkpoint/layer.hpp"

namespace bitmill::detail::checkpoint {

struct Grouping {
  std::size_t bits;
  std::size_t group;  ///< 0 for a whole row.

  bool operator==(const Grouping&) const = default;
};

inline Result<Grouping> read_grouping(Json bits, Json group) {
  if (!bits.is(2) && !bits.is(3) && !bits.is(4) && !bits.is(8))
    return unknown_setting("bits", bits);
  if (!group.is(-1) && group.count().value_or(0) == 0) return unknown_setting("group_size", group);
  return Grouping{static_cast<std::size_t>(*bits.number()), group.count().value_or(0)};
}

/// The settings of the whole model, and those under `dynamic`.
inline Result<std::vector<Grouping>> read_groupings(Json config) {
  std::vector<Json> sources = config["dynamic"].values();
  sources.push_back(config);
  std::vector<Grouping> all;
  for (const Json own : sources) {
    const auto grouping = read_grouping(own["bits"].or_else(config["bits"]),
                                        own["group_size"].or_else(config["group_size"]));
    const Status status = grouping.ok() ? add_setting(all, *grouping) : grouping.status();
    if (!status.ok()) return status;
  }
  return all;
}

/// All but the codes and the zeros. `cols_with` gives K for so many bits.
template <class ColsWith>
Result<Layer> transposed_layer(Parts& parts, const std::vector<Grouping>& settings,
                               const Tensor& codes, const Tensor& zeros,
                               const ColsWith& cols_with) {
  const Tensor& scales = parts.take_floats(".scales");
  if (!parts.ok()) return parts.status();
  const std::size_t rows = scales.cols(), groups = scales.rows();
  const auto own = fitting(settings, codes, scales, [&](Grouping setting) {
    return zeros.cols() == ceil_div(rows * setting.bits, 32) && cols_with(setting.bits) != 0 &&
           groups == (setting.group == 0 ? 1 : ceil_div(cols_with(setting.bits), setting.group));
  });
  if (!own.ok()) return own.status();
  parts.expect(scales, 1, groups, rows);
  parts.expect(zeros, 1, groups, zeros.cols());
  Layer layer{.rows = rows, .cols = cols_with(own->bits), .bits = own->bits};
  layer.group = groups == 1 ? layer.cols : own->group;
  layer.scale = [rows, numbers = Numbers(scales)](std::size_t row, std::size_t group) {
    return numbers[group * rows + row];
  };
  return parts.finish(layer);
}

enum class GptqZeros {
  as_they_are,
  less_one,
  /// GPTQModel subtracts the ones from whole words, so that a zero of 0 borrows from the next.
  less_one_by_word,
};

/// Other writers of version 1 leave a stored zero of all ones open: kernels read it as 0 or 2^bits.
inline Status check_zeros_less_one(const Tensor& zeros, std::size_t bits, std::size_t rows) {
  std::vector<std::uint8_t> stored(rows);
  for (std::size_t group = 0; group < zeros.rows(); ++group) {
    Stream{zeros.bytes.data() + 4 * group * zeros.cols(), bits}.unpack(rows, stored.data());
    if (std::find(stored.begin(), stored.end(), (1 << bits) - 1) == stored.end()) continue;
    return unsupported(
        "group ", group,
        " has a zero point of all ones, which in version 1 of GPTQ is ambiguous: it may be 0 or ",
        1 << bits, ". Quantize the model again as gptq_v2, or with GPTQModel");
  }
  return {};
}

inline Result<Layer> gptq_layer(Parts& parts, const std::vector<Grouping>& settings,
                                GptqZeros form) {
  const Tensor &codes = parts.take(".qweight", {"I32"}), &zeros = parts.take(".qzeros", {"I32"});
  const Tensor* const order = parts.has(".g_idx") ? &parts.take(".g_idx", {"I32"}) : nullptr;
  auto layer = transposed_layer(parts, settings, codes, zeros, [&](std::size_t bits) {
    return order != nullptr ? order->count() : codes.rows() * 32 / bits;
  });
  if (!layer.ok()) return layer;
  const std::size_t rows = layer->rows, cols = layer->cols, bits = layer->bits;
  parts.expect(codes, 1, ceil_div(cols * bits, 32), rows);
  layer->group_of_column = order;
  layer->codes = [=, data = codes.bytes.data()](Range some, std::uint8_t* to) {
    for (std::size_t row = some.begin; row < some.end; ++row, to += cols)
      Stream{data + 4 * row, bits, 4 * rows}.unpack(cols, to);
  };
  const int all_ones = (1 << bits) - 1;
  layer->zero = [=, &zeros](std::size_t row, std::size_t group) {
    const std::byte* const stored = zeros.bytes.data() + 4 * group * zeros.cols();
    if (form != GptqZeros::less_one_by_word || bits == 3)
      return (Stream{stored, bits}[row] + (form == GptqZeros::as_they_are ? 0 : 1)) & all_ones;
    const std::uint32_t word = read<std::uint32_t>(stored + row * bits / 32 * 4) +
                               UINT32_MAX / static_cast<unsigned>(all_ones);
    return static_cast<int>(word >> row * bits % 32) & all_ones;
  };
  if (form == GptqZeros::less_one)
    layer->check = [=, &zeros] { return check_zeros_less_one(zeros, bits, rows); };
  return parts.finish(*layer);
}

inline Result<Kind> gptq_kind(Json config) {
  const Json format = config["checkpoint_format"].or_else(config["format"]);
  if (format && !is_among(format.lowercase(), {"gptq", "gptq_v2"}))
    return unknown_setting("checkpoint_format", format);
  for (const char* key : {"is_marlin_format", "rotation", "adapter"}) {
    if (config[key] && !config[key].is(false)) return unknown_setting(key, config[key]);
  }
  const auto settings = read_groupings(config);
  if (!settings.ok()) return settings.status();
  const bool borrows = config["meta"]["quantizer"].shown().find("gptqmodel") != std::string::npos;
  const GptqZeros form = format.lowercase() == "gptq_v2" ? GptqZeros::as_they_are
                         : borrows                       ? GptqZeros::less_one_by_word
                                                         : GptqZeros::less_one;
  return Kind{{{".qweight", ".weight",
                [all = *settings, form](Parts& parts) { return gptq_layer(parts, all, form); }}}};
}

/// A word's nibbles are outputs 0, 2, 4, 6, 1, 3, 5 and 7.
constexpr std::uint8_t awq_code(std::uint32_t word, std::size_t output) {
  return static_cast<std::uint8_t>(word >> (output / 2 + output % 2 * 4) * 4 & 15);
}

inline Result<Layer> awq_layer(Parts& parts, const std::vector<Grouping>& settings) {
  const Tensor &codes = parts.take(".qweight", {"I32"}), &zeros = parts.take(".qzeros", {"I32"});
  const std::size_t cols = codes.rows(), words = codes.cols();
  auto layer = transposed_layer(parts, settings, codes, zeros,
                                [=](std::size_t bits) { return bits == 4 ? cols : 0; });
  if (!layer.ok()) return layer;
  parts.expect(codes, 1, cols, ceil_div(layer->rows, 8));
  if (layer->rows % 8 != 0)
    parts.fail(invalid_file("AWQ needs N to be a multiple of 8, got ", layer->rows));
  layer->codes = [=, data = codes.bytes.data()](Range some, std::uint8_t* to) {
    for (std::size_t first = 0; first < cols; first += 64) {  // so many lines stay in the cache
      for (std::size_t row = some.begin; row < some.end; row += 8) {
        for (std::size_t k = first; k < (std::min)(first + 64, cols); ++k) {
          const auto word = read<std::uint32_t>(data + 4 * (k * words + row / 8));
          BITMILL_UNROLL
          for (std::size_t i = 0; i < 8; ++i)
            to[(row - some.begin + i) * cols + k] = awq_code(word, i);
        }
      }
    }
  };
  layer->zero = [=, data = zeros.bytes.data()](std::size_t row, std::size_t group) {
    return awq_code(read<std::uint32_t>(data + 4 * (group * words + row / 8)), row % 8);
  };
  return parts.finish(*layer);
}

inline Result<Kind> awq_kind(Json config) {
  for (const char* key : {"version", "format", "checkpoint_format"}) {
    if (config[key] && config[key].lowercase() != "gemm") return unknown_setting(key, config[key]);
  }
  if (config["backend"].lowercase() == "llm-awq")
    return unknown_setting("backend", config["backend"]);
  if (!config["bits"].is(4)) return unknown_setting("bits", config["bits"]);
  const auto settings = read_groupings(config);
  if (!settings.ok()) return settings.status();
  return Kind{
      {{".qweight", ".weight", [all = *settings](Parts& parts) { return awq_layer(parts, all); }}}};
}

}  // namespace bitmill::detail::checkpoint
