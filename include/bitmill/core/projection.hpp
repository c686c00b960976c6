// What describes a product and its epilogue, whichever processor runs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "bitmill/core/any_view.hpp"

namespace bitmill {

/// The most projections that one call takes.
inline constexpr std::size_t max_projections = 8;

/// The function of a projection's gate or, where it has no gate, of its result.
enum class Nonlinearity {
  automatic,     ///< `silu` for a gate, and otherwise `none`.
  none,          ///< x
  silu,          ///< x / (1 + exp(-x))
  gelu,          ///< x * (1 + erf(x / sqrt(2))) / 2
  gelu_tanh,     ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
  relu,          ///< max(x, 0)
  relu_squared,  ///< max(x, 0)^2
  /// The gate of gpt-oss: g / (1 + exp(-1.702 * g)) * (up + 1), where g is the gate clamped from
  /// above, and `up` is clamped from both sides.
  clamped_silu,
};

/// Which rows of a projection's W are its gate. The others are `up`.
enum class GateRows {
  none,
  first_half,  ///< Of each expert, where there are several.
  even,        ///< Rows 0, 2, 4 and so on.
};

/// One product and what becomes of its sums. With `up` = row_scales * (X * transpose(w)),
///
///     Y = f(scale * up + bias)                                   without a gate
///     Y = scale * f(gate + gate_bias) * (up + up_bias) + bias    with one
///
/// All is worked out in floats, and rounded once to the type of Y. A span may be empty.
template <class Weights>
struct BasicProjection {
  Weights w;
  AnyOutput y;
  float scale = 1;
  std::span<const float> bias{};  ///< One for each column of Y, for each expert.
  bool accumulate = false;        ///< Whether the old Y is added last.
  std::optional<Weights> gate{};  ///< Of the shape of `w`, in any format.

  Nonlinearity nonlinearity = Nonlinearity::automatic;  ///< The f above.
  float clamp = 7;                                      ///< The bound of `clamped_silu`.
  GateRows gate_rows = GateRows::none;  ///< In place of `gate`, where `w` holds both.

  /// One for each row of `gate`. Where `w` holds both, one for each of its rows, up's too.
  std::span<const float> gate_bias{};
  std::span<const float> up_bias{};      ///< One for each row of `w`, beside a separate `gate`.
  std::span<const float> row_scales{};   ///< One for each row of `w`.
  std::span<const float> gate_scales{};  ///< The same for `gate`.

  /// For experts, of the shape of the ids. Y then has a row for each token: the sum of its experts'
  /// results times these, in the order of the slots.
  std::optional<MatrixView<const float>> expert_weights{};
};

/// Which experts each token visits.
struct Routing {
  /// The id of no expert. Its row of Y becomes zero, or stays as it is when accumulating.
  static constexpr std::int32_t skip = -1;

  /// [tokens, slots], each from 0 to `experts` - 1, or `skip`.
  MatrixView<const std::int32_t> ids;
  std::size_t experts = 0;  ///< How many matrices each W has stacked in its rows.
};

}  // namespace bitmill
