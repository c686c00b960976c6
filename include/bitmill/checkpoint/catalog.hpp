// The tensors of a checkpoint as the unquantized model has them: each quantized layer as one, and
// the others as they are.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "bitmill/checkpoint/kinds/bitnet.hpp"
#include "bitmill/checkpoint/kinds/bitsandbytes.hpp"
#include "bitmill/checkpoint/kinds/compressed_tensors.hpp"
#include "bitmill/checkpoint/kinds/gptq.hpp"
#include "bitmill/checkpoint/kinds/mlx.hpp"
#include "bitmill/checkpoint/kinds/small_floats.hpp"

namespace bitmill::detail::checkpoint {

struct Entry {
  std::set<const Tensor*> parts;  ///< A plain tensor has one.
  std::optional<Layer> layer;     ///< None for a plain tensor, and where there is a refusal.
  bool quantized = false;
  Status refusal;
};

using Catalog = std::map<std::string, Entry, std::less<>>;

inline Result<Kind> kind_of(Json config) {
  if (!config) return Kind{};
  using Reader = Result<Kind>(Json);
  constexpr auto readers = std::to_array<std::pair<std::string_view, Reader*>>(
      {{"awq", awq_kind},
       {"bitnet", bitnet_kind},
       {"bitsandbytes", bitsandbytes_kind},
       {"compressed-tensors", compressed_tensors_kind},
       {"fp8", fp8_kind},
       {"gptq", gptq_kind},
       {"mlx", mlx_kind},
       {"modelopt", modelopt_kind},
       {"mxfp4", mxfp4_kind}});
  for (const auto& reader : readers) {
    if (reader.first == config["quant_method"].lowercase()) return reader.second(config);
  }
  return unknown_setting("quant_method", config["quant_method"]);
}

inline std::optional<Format> plain_format(const Tensor& tensor) {
  if (tensor.type == "F32") return Format::F32;
  if (tensor.type == "F16") return Format::F16;
  if (tensor.type == "BF16") return Format::BF16;
  return {};
}

inline Status check_sizes(std::size_t experts, std::size_t rows, std::size_t cols) {
  if (cols > max_cols) return over_limit("K", cols, max_cols);
  if (experts > max_rows) return over_limit("the number of experts", experts, max_rows);
  return experts * rows > max_rows ? over_limit("N", experts * rows, max_rows) : Status();
}

/// Shorter groups would have to be expanded to floats, throughout the model.
inline Status check_layer(const Layer& layer) {
  const std::size_t unit = layer.values == Values::integers ? 32
                           : layer.values == Values::e4m3   ? 64
                                                            : 1;
  if (layer.group != layer.cols && layer.group % unit != 0)
    return unsupported("its groups of ", layer.group, " are no multiple of ", unit);
  return check_sizes(layer.experts, layer.rows, layer.cols);
}

/// A setting that is not supported refuses the layer, and damage refuses the checkpoint.
inline Status add_layer(const Kind::Form& form, Parts parts, Catalog& catalog) {
  const std::string name = parts.prefix() + std::string(form.suffix);
  auto layer = form.describe(parts);
  const Status status = layer.ok() ? check_layer(*layer) : layer.status();
  if (status.code() == StatusCode::invalid_file) return within(status, "layer ", quote(name));
  parts.take(form.marker);
  Entry entry{{parts.taken().begin(), parts.taken().end()}, {}, true, status};
  if (status.ok()) entry.layer = *std::move(layer);
  if (catalog.emplace(name, std::move(entry)).second) return {};
  return invalid_file("layer ", quote(name), " has two sets of scales");
}

/// Such a tensor would leave the one beside it to be misread as plain weights.
inline bool belongs_to_a_layer(std::string_view name) {
  constexpr auto endings = std::to_array<std::string_view>(
      {".qweight", ".weight_packed", ".weight_scale", ".weight_scale_inv", ".weight.absmax",
       ".biases", ".SCB", "_proj_blocks"});
  return std::any_of(endings.begin(), endings.end(),
                     [&](std::string_view end) { return name.ends_with(end); });
}

inline Result<Catalog> make_catalog(const Folder& folder) {
  const Json config = folder.quantization;
  const auto kind = kind_of(config);
  if (!kind.ok()) return kind.status();

  Catalog catalog;
  for (const auto& item : folder.tensors) {
    const std::string& name = item.first;
    for (const Kind::Form& form : kind->forms) {
      if (!name.ends_with(form.marker)) continue;
      const Status status =
          add_layer(form, {folder, name.substr(0, name.size() - form.marker.size())}, catalog);
      if (!status.ok()) return status;
    }
  }
  if (catalog.empty() && !kind->forms.empty())
    return invalid_file("the config is at odds with the tensors: no layer is quantized by ",
                        config["quant_method"].shown());

  std::set<const Tensor*> taken;
  for (const auto& item : catalog) taken.insert(item.second.parts.begin(), item.second.parts.end());
  for (const auto& item : folder.tensors) {
    const Tensor& tensor = item.second;
    if (taken.contains(&tensor)) continue;
    const Status refusal =
        plain_format(tensor)
            ? check_sizes(tensor.experts(), tensor.rows(), tensor.cols())
            : unsupported("bitmill does not multiply a plain tensor of ", tensor.type);
    if (belongs_to_a_layer(tensor.name) ||
        !catalog.emplace(tensor.name, Entry{{&tensor}, {}, false, refusal}).second) {
      return invalid_file("the config is at odds with the tensors: its quant_method is ",
                          config["quant_method"].shown(), ", which does not account for ",
                          quote(tensor.name));
    }
  }
  return catalog;
}

}  // namespace bitmill::detail::checkpoint
