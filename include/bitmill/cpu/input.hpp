// What a product takes for X.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include "bitmill/core/shared.hpp"
#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/driver/activations.hpp"
#include "bitmill/cpu/weights.hpp"

namespace BITMILL_DETAIL {

/// One of three things.
struct InputSource {
  AnyView<const void> matrix{};
  std::optional<Shared<PreparedInput>> prepared{};  ///< Null if they were never filled.
  const PlanesView* planes = nullptr;
};

}  // namespace BITMILL_DETAIL

namespace BITMILL_PUBLIC {

class PreparedActivations;

/// A borrowed matrix or batch of float, Half or Bfloat16, or a share of PreparedActivations.
class AnyInput {
 public:
  template <detail::InputView View>
  AnyInput(const View& view) : view_{detail::AnyView<const void>(view)} {}

  AnyInput(const PreparedActivations& prepared);

 private:
  friend struct detail::ViewAccess;

  detail::InputSource view_;
};

/// X, rounded once for several calls. It owns all that they read, and any number of threads may
/// multiply by it at once.
class PreparedActivations {
 public:
  PreparedActivations() = default;

  /// A move leaves no rows behind.
  PreparedActivations(PreparedActivations&&) noexcept = default;
  PreparedActivations& operator=(PreparedActivations&&) noexcept = default;

  std::size_t rows() const { return held_ ? held_->input.rows() : 0; }
  std::size_t cols() const { return held_ ? held_->input.cols() : 0; }

  /// Prepares X for these weights and any others of their formats, on contexts with the same
  /// instruction set and for the same options. Memory is kept from one call to the next. Bad
  /// arguments leave the old contents, and a lack of memory leaves none.
  BITMILL_ENTRY Status prepare(Context& context, const AnyInput& x,
                               detail::ListOf<AnyWeights> weights, MatmulOptions options = {});

 private:
  friend class AnyInput;

  BITMILL_ENTRY Status fill(detail::ContextState& state, const detail::Input& x);

  detail::Shared<detail::PreparedInput> held_;
};

inline AnyInput::AnyInput(const PreparedActivations& prepared)
    : view_{.prepared = prepared.held_} {}

#if BITMILL_DEFINES

Status PreparedActivations::prepare(Context& context, const AnyInput& x,
                                    detail::ListOf<AnyWeights> weights, MatmulOptions options) {
  using namespace detail;
  const auto state = checked_state(context);
  if (!state.ok()) return state.status();
  const InputSource& source = ViewAccess::view(x);
  if (source.prepared) return invalid_argument("X is prepared already");
  if (weights.size() > Input::most_forms) {
    return invalid_argument("X can be prepared for at most ", Input::most_forms, " weights, got ",
                            weights.size());
  }

  Input input;
  if (Status status = input.take(source.matrix, false); !status.ok()) return status;
  const Setting setting{context.isa(), &(*state)->tuning, 1, options, input.rows()};
  for (const AnyWeights& w : weights) {
    Plan plan;
    if (Status status = WeightsAccess::plan(w, setting, plan); !status.ok()) return status;
    if (plan.w.cols() != input.cols())
      return invalid_argument("X has ", input.cols(), " columns but W has ", plan.w.cols());
    input.want(plan);
  }
  return with_sole_use(**state, [&] { return fill(**state, input); });
}

Status PreparedActivations::fill(detail::ContextState& state, const detail::Input& x) {
  using namespace detail;
  if (!held_) {
    auto created = Shared<PreparedInput>::create();
    if (!created.ok()) return created.status();
    held_ = *std::move(created);
  }
  auto& [input, records, isa] = *held_;
  input = Input();
  isa = Isa::best;
  Status status = state.scratch.reserve(state.pool.threads() * x.thread_bytes());
  if (status.ok()) status = records.reserve(checked_mul(x.rows(), x.stride()).value_or(SIZE_MAX));
  if (!status.ok()) return status;

  x.prepare(state.pool, records.data(), state.scratch.data(), x.thread_bytes());
  input = x;
  input.forget_source();
  isa = state.isa;
  return {};
}

#endif

}  // namespace BITMILL_PUBLIC
