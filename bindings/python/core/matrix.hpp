// What a bitmill.Weights holds.
#pragma once

#include <memory>
#include <variant>

#include "common.hpp"

namespace bitmill::python {

/// Experts are stacked in its rows. It never changes, so any thread may use it without the GIL.
struct Matrix {
  std::variant<WeightsView, PackedWeights, TernaryWeights> value;
  std::shared_ptr<const void> owner{};  ///< Of what a view borrows.

  AnyWeights any() const {
    return std::visit([](const auto& w) { return AnyWeights(w); }, value);
  }

  /// The same weights, and no longer packed if they were.
  Matrix unpacked() const;
};

}  // namespace bitmill::python
