// Most checkpoints hold each expert as a layer of its own. matmul_experts takes them as one stack.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bitmill/checkpoint/conversion.hpp"

namespace bitmill::detail::checkpoint {

/// The entries whose names have 0, 1, 2 and so on in place of the pattern's `*`.
inline std::vector<const Entry*> numbered(const Catalog& catalog, std::string_view pattern) {
  std::vector<const Entry*> entries;
  const std::size_t star = pattern.find('*');
  while (star != std::string_view::npos) {
    const auto found =
        catalog.find(std::string(pattern).replace(star, 1, std::to_string(entries.size())));
    if (found == catalog.end()) break;
    entries.push_back(&found->second);
  }
  return entries;
}

/// Makes room for `count` matrices like the first.
inline Status start_stack(const Converted& first, std::size_t count, Converted& out) {
  const WeightsView& w = first.view;
  if (Status status = check_sizes(count, w.rows, w.cols); !status.ok()) return status;
  const std::size_t bytes = checked_mul(count, w.bytes.size()).value_or(SIZE_MAX);
  if (Status status = out.bytes.reserve(bytes); !status.ok()) return status;
  out.experts = count;
  out.columns = first.columns;
  out.view = {w.format, {out.bytes.data(), bytes}, count * w.rows, w.cols, 0, 1, {}, {out.columns}};
  return {};
}

inline Status stack(const std::vector<const Entry*>& experts, const Folder& folder,
                    Converted& out) {
  std::vector<float>& scales = out.expert_scales;
  for (const Entry* entry : experts) {
    Converted one;
    Status status = convert(*entry, folder, one);
    if (status.ok() && scales.empty()) status = start_stack(one, experts.size(), out);
    if (!status.ok()) return within(status, "expert ", scales.size());
    const WeightsView& w = one.view;
    if (one.experts != 1 || w.format != out.view.format ||
        experts.size() * w.rows != out.view.rows || w.cols != out.view.cols ||
        one.columns != out.columns)
      return unsupported(
          "the experts differ in format, shape or activation order, so take them one by one");
    std::copy(w.bytes.begin(), w.bytes.end(), out.bytes.data() + scales.size() * w.bytes.size());
    scales.push_back(w.scale);
  }
  if (std::equal(scales.begin() + 1, scales.end(), scales.begin())) {
    out.view.scale = scales[0];
  } else {
    out.view.expert_scales = scales;
  }
  return {};
}

}  // namespace bitmill::detail::checkpoint
