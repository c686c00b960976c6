// What a call with projections takes for X.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include "bitmill/core/shared.hpp"
#include "bitmill/cpu/engine/factor.hpp"

namespace bitmill {
namespace detail {

/// X, checked.
struct Input {
  InputRows rows{};  ///< Once X is prepared, only their count means anything.
  TokenForms forms;
  const std::byte* records = nullptr;  ///< Where it is prepared already.
  bool prepared = false;
  Isa isa = Isa::best;  ///< For which it was.
};

/// What PreparedActivations hold. Tasks share it, and so see each new filling.
struct PreparedInput {
  Input input;
  Buffer memory;
};

inline Result<Input> checked_input(const AnyView<const void>& x, bool borrows) {
  const auto rows = x.checked("X", max_cols);
  if (!rows.ok()) return rows.status();
  return Input{*rows, TokenForms(x.view.cols, x.element, borrows)};
}

/// Fills the records of X on a context's threads, whose scratch memory is `thread_bytes` apart.
inline void prepare_on(ThreadPool& pool, const Input& x, std::byte* records, std::byte* scratch,
                       std::size_t thread_bytes) {
  if (x.forms.stride() == 0) return;
  for_each_token(pool, x.rows.count, x.forms.cols(), [&](std::size_t token, std::size_t thread) {
    x.forms.prepare(x.rows[token], records + token * x.forms.stride(),
                    scratch + thread * thread_bytes);
  });
}

}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

class PreparedActivations;

/// A borrowed matrix or batch of float, Half or Bfloat16, or a share of PreparedActivations.
class AnyInput {
 public:
  template <class T>
  requires detail::AnyFloat<std::remove_const_t<T>> AnyInput(BatchView<T> view) : view_(view) {}

  template <class T>
  requires detail::AnyFloat<std::remove_const_t<T>> AnyInput(MatrixView<T> view)
      : view_(detail::as_batch(view)) {}

  AnyInput(const PreparedActivations& prepared);

 private:
  friend struct detail::ViewAccess;

  detail::AnyView<const void> view_;
  std::optional<detail::Shared<detail::PreparedInput>> prepared_;  // null if never filled
};

/// X, rounded once for several calls. It owns all that they read, and any number of threads may
/// multiply by it at once.
class PreparedActivations {
 public:
  PreparedActivations() = default;

  /// A move leaves no rows behind.
  PreparedActivations(PreparedActivations&&) noexcept = default;
  PreparedActivations& operator=(PreparedActivations&&) noexcept = default;

  std::size_t rows() const { return held_ ? held_->input.rows.count : 0; }
  std::size_t cols() const { return held_ ? held_->input.forms.cols() : 0; }

  /// Prepares X for these weights and any others of their formats, on contexts with the same
  /// instruction set and for the same options. Memory is kept from one call to the next. Bad
  /// arguments leave the old contents, and a lack of memory leaves none.
  template <class Deferred = void>  // a template, so that only files that call it compile it
  Status prepare(Context& context, const AnyInput& x, std::span<const AnyWeights> weights,
                 MatmulOptions options = {}) {
    const auto state = detail::checked_state(context);
    if (!state.ok()) return state.status();
    auto input = plan(context, x, weights, options);
    if (!input.ok()) return input.status();
    return detail::with_sole_use(**state, [&] { return fill(**state, *input); });
  }

  template <class Deferred = void>
  Status prepare(Context& context, const AnyInput& x, std::initializer_list<AnyWeights> weights,
                 MatmulOptions options = {}) {
    return prepare<Deferred>(context, x, std::span(weights.begin(), weights.size()), options);
  }

 private:
  friend class AnyInput;

  static Result<detail::Input> plan(const Context& context, const AnyInput& x,
                                    std::span<const AnyWeights> weights,
                                    const MatmulOptions& options) {
    using detail::invalid_argument;
    if (detail::ViewAccess::prepared(x)) return invalid_argument("X is prepared already");
    if (weights.size() > detail::TokenForms::capacity) {
      return invalid_argument("X can be prepared for at most ", detail::TokenForms::capacity,
                              " weights, got ", weights.size());
    }
    auto input = detail::checked_input(detail::ViewAccess::view(x), false);
    if (!input.ok()) return input;
    const std::size_t m = input->rows.count;
    for (const AnyWeights& w : weights) {
      const auto factor = detail::Factor::create(w, {context.isa(), m, m, 1, options});
      if (!factor.ok()) return factor.status();
      if (factor->cols() != input->forms.cols())
        return invalid_argument("X has ", input->forms.cols(), " columns but W has ",
                                factor->cols());
      input->forms.add(factor->recipe());
    }
    return input;
  }

  Status fill(detail::ContextState& state, const detail::Input& x) {
    if (!held_) {
      auto created = detail::Shared<detail::PreparedInput>::create();
      if (!created.ok()) return created.status();
      held_ = *std::move(created);
    }
    auto& [input, memory] = *held_;
    input = {};
    const std::size_t thread_bytes = x.forms.thread_bytes();
    if (const auto room = detail::reserve_scratch(state, thread_bytes, 0, 0); !room.ok())
      return room.status();
    const auto bytes = detail::checked_mul(x.rows.count, x.forms.stride());
    if (Status status = memory.reserve(bytes.value_or(SIZE_MAX)); !status.ok()) return status;

    detail::prepare_on(state.pool, x, memory.data(), state.scratch.data(), thread_bytes);
    input = {{nullptr, x.rows.count, 0, 0}, x.forms, memory.data(), true, state.isa};
    return {};
  }

  detail::Shared<detail::PreparedInput> held_;
};

inline AnyInput::AnyInput(const PreparedActivations& prepared) : prepared_(prepared.held_) {}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
