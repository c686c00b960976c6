// The transforms of X that the prism.hadamard.* keys describe.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "bitmill/core/views.hpp"
#include "bitmill/gguf/header.hpp"
#include "bitmill/gguf/metadata.hpp"

namespace bitmill::detail::gguf {

/// Owns the tables that the tensors' transforms borrow.
class Rotations {
 public:
  /// Gives each rotated tensor its transform. One that the keys do not describe, in a way that this
  /// reader knows, stays `rotated`.
  void attach(const Metadata& metadata, TensorIndex& tensors) {
    const auto says = [&](const char* key, std::string_view text) {
      const auto value = metadata.get<std::string_view>(key);
      return value.ok() && *value == text;
    };
    const auto run = metadata.get<std::uint32_t>("prism.hadamard.block_size");
    const bool has_signs = says("prism.hadamard.sign_mode", "explicit");
    if (!run.ok() || !std::has_single_bit(*run) ||
        !says("prism.hadamard.transform", "normalized-sylvester-walsh-hadamard") ||
        !says("prism.hadamard.axis", "input-last-dimension") ||
        !(has_signs ? read_signs(metadata) : says("prism.hadamard.sign_mode", "identity")))
      return;

    const auto grouped = metadata.get<bool>("prism.hadamard.gdn_v_grouped");
    if (!grouped.ok() && grouped.status().code() != StatusCode::not_found) return;
    for (TensorEntry* tensor : tensors.items()) {
      const std::size_t cols = tensor->cols();
      if (!tensor->rotated || cols % *run != 0 || cols > max_cols ||
          cols / 8 > tensor->room.size() || (has_signs && !signed_.contains(cols)))
        continue;
      std::span<const std::int32_t> columns;
      if (has_signs) columns = signed_[cols];
      if (grouped.ok() && *grouped && tensor->name.ends_with(".ssm_out.weight")) {
        columns = regrouped(metadata, cols, columns);
        if (columns.empty()) continue;
      }
      tensor->transform = {columns, *run};
      tensor->rotated = false;
    }
  }

 private:
  using Tables = std::map<std::size_t, std::vector<std::int32_t>>;  // by K

  bool read_signs(const Metadata& metadata) {
    const auto widths = metadata.get<GgufArray>("prism.hadamard.sign_widths");
    const auto values = metadata.get<GgufArray>("prism.hadamard.sign_values");
    if (!widths.ok() || !values.ok()) return false;
    auto next = values->begin();
    for (const GgufValue given : *widths) {
      const auto width = given.as<std::int32_t>();
      if (!width.ok() || *width <= 0 || signed_.contains(static_cast<std::size_t>(*width)))
        return false;
      std::vector<std::int32_t>& columns = signed_[static_cast<std::size_t>(*width)];
      for (std::int32_t k = 0; k < *width; ++k, ++next) {
        if (next == values->end()) return false;
        const auto sign = (*next).as<int>();
        if (!sign.ok() || (*sign != 1 && *sign != -1)) return false;
        columns.push_back(*sign == 1 ? k : ~k);
      }
    }
    return next == values->end();
  }

  /// X is [repeat][group][head], and the weights are [group][repeat][head]. Empty if that does not
  /// fit.
  std::span<const std::int32_t> regrouped(const Metadata& metadata, std::size_t cols,
                                          std::span<const std::int32_t> signs) {
    const auto kind = metadata.get<std::string_view>("general.architecture");
    if (!kind.ok()) return {};
    const auto heads = metadata.get<std::size_t>(std::string(*kind) + ".ssm.time_step_rank");
    const auto groups = metadata.get<std::size_t>(std::string(*kind) + ".ssm.group_count");
    if (!heads.ok() || !groups.ok() || *heads == 0 || *groups == 0 || *heads % *groups != 0 ||
        cols % *heads != 0)
      return {};
    const std::size_t width = cols / *heads, repeats = *heads / *groups;
    std::vector<std::int32_t>& columns = regrouped_[cols];
    for (std::size_t k = columns.size(); k < cols; ++k) {
      const std::size_t head = k / width;
      const auto from = static_cast<std::int32_t>(
          (head % repeats * *groups + head / repeats) * width + k % width);
      columns.push_back(signs.empty() || signs[k] >= 0 ? from : ~from);
    }
    return columns;
  }

  Tables signed_;
  Tables regrouped_;
};

}  // namespace bitmill::detail::gguf
