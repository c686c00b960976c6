#pragma once

#include <optional>

#include "bitmill/ternary/config.hpp"

namespace bitmill::gpu {

/// What the dispatcher needs to know of TernaryWeights.
struct TernaryTraits {
  TernaryConfig config = {};
  /// Their sparsity, as the share of all weights that each sparse form holds, padding included:
  /// those in tiles that are not empty, and those that are not zero. None where the device does not
  /// have that form.
  std::optional<double> tile_share = std::nullopt;
  std::optional<double> list_share = std::nullopt;
};

}  // namespace bitmill::gpu
