// One of several products over the same X, with its epilogue.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <optional>
#include <span>

#include "bitmill/cpu/engine/extras.hpp"
#include "bitmill/cpu/engine/factor.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

///     Y = scale * silu(X * transpose(gate)) * (X * transpose(W)) + bias + Y
///
/// All is worked out in floats, and rounded once to the type of Y.
struct Projection {
  AnyWeights w;
  AnyOutput y;
  float scale = 1;
  std::span<const float> bias{};     ///< Empty, or one for each row of W.
  bool accumulate = false;           ///< Whether the old Y is added.
  std::optional<AnyWeights> gate{};  ///< Of the shape of W, in any format.
};

}  // namespace BITMILL_FLAGS_NAMESPACE

namespace detail {

/// The tokens that meet one expert. Without experts, all of them meet expert 0.
struct TokenGroup {
  std::size_t expert;
  std::size_t m;
  const std::uint32_t* x_rows;
  const std::uint32_t* y_rows;
  bool skipped = false;  ///< Whether these are the visits that meet no expert.
};

inline namespace BITMILL_FLAGS_NAMESPACE {

class CheckedProjection {
 public:
  /// `experts` is 0 where there are none. Y has `setting.m` rows.
  static Result<CheckedProjection> create(const Projection& p, std::size_t k, std::size_t experts,
                                          const Setting& setting) {
    CheckedProjection checked;
    if (Status status = checked.take_weights(p, k, experts, setting); !status.ok()) return status;

    const AnyView<void>& y = ViewAccess::view(p.y);
    const auto y_rows = y.checked("Y", max_rows);
    if (!y_rows.ok()) return y_rows.status();
    const std::size_t n = checked.w_.rows();
    if (y.view.cols != n)
      return invalid_argument("Y has ", y.view.cols, " columns but the product has ", n);
    if (y_rows->count != setting.m)
      return invalid_argument("Y has ", y_rows->count, " rows but the product has ", setting.m);
    if (!is_finite(p.scale)) return invalid_argument("the scale is not finite");
    const std::size_t all_rows = n * (std::max)(experts, std::size_t{1});
    if (!p.bias.empty() && p.bias.size() != all_rows)
      return invalid_argument("the bias has ", p.bias.size(), " values but W has ", all_rows,
                              " rows");
    if (!p.bias.empty() && p.bias.data() == nullptr) return invalid_argument("the bias is null");

    checked.y_ = *y_rows;
    checked.bias_ = as_row(std::as_bytes(p.bias));
    checked.extras_ = {.element = y.element, .scale = p.scale, .accumulate = p.accumulate};
    if (!y_rows->empty()) checked.size_scratch(setting.m, experts != 0);
    return checked;
  }

  const OutputRows& y() const { return y_; }
  std::size_t thread_bytes() const { return kernel_bytes_ + gate_floats_ * sizeof(float); }

  /// Whether `visit(factor)` holds for W and for the gate.
  template <class Visit>
  bool all_factors(const Visit& visit) const {
    return visit(w_) && (!gate_ || visit(*gate_));
  }

  /// The name of what it reads that lies in `memory`, or null.
  const char* read_in(const OutputRows& memory) const {
    if (overlap(bias_, memory)) return "a bias";
    return all_factors([&](const Factor& w) { return !overlap(w.memory(), memory); }) ? nullptr
                                                                                      : "W";
  }

  std::size_t items(const TokenGroup& group) const {
    if (group.m == 0 || y_.empty()) return 0;
    if (!group.skipped) return parts(group.m).items();
    return extras_.accumulate ? 0 : ceil_div(group.m, cleared_rows_per_item());
  }

  void compute(const TokenGroup& group, Range items, const TokenForms& forms, const InputRows& x,
               const std::byte* records, std::byte* scratch) const {
    if (group.skipped) return clear_rows(group, items);
    const auto tokens_for = [&](const Factor& w) {
      return FactorTokens{forms.floats(x, records), forms.prepared(w.recipe(), x.count, records),
                          group.x_rows};
    };
    const Factor w = w_.expert(group.expert);
    const FactorTokens w_tokens = tokens_for(w);
    const Parts w_parts = parts(group.m);
    Extras extras = extras_;
    if (!bias_.empty()) extras.bias = bias_.data + group.expert * w.rows() * sizeof(float);
    const Epilogue out{
        {y_, group.y_rows}, {}, gate_ || !extras.none() ? finish_sums : nullptr, &extras};
    if (!gate_) {
      return w_parts.for_each(items, [&](Range tokens, Range rows) {
        w.multiply(w_tokens, w_parts, tokens, rows, out, scratch);
      });
    }

    // The gate's sums for a block of Y wait in the thread's own memory until those of W come.
    const Factor gate = gate_->expert(group.expert);
    const FactorTokens gate_tokens = tokens_for(gate);
    const Parts gate_parts = gate.parts(group.m);
    w_parts.for_each(items, [&](Range tokens, Range all_rows) {
      const std::size_t height = gate_floats_ / tokens.size() / row_multiple * row_multiple;
      const std::size_t length = height * sizeof(float);
      const OutputRows gates{scratch + kernel_bytes_, tokens.size(), length, length};
      extras.gates = {gates.data, gates.count, length, length};
      for (std::size_t first = all_rows.begin; first < all_rows.end; first += height) {
        const Range rows = all_rows.piece(first, height);
        extras.gate_window = {0 - tokens.begin, 0 - first};
        gate.multiply(gate_tokens, gate_parts, tokens, rows, {{gates}, extras.gate_window},
                      scratch);
        w.multiply(w_tokens, w_parts, tokens, rows, out, scratch);
      }
    });
  }

 private:
  /// Weights of every kind can start at a multiple of this many rows.
  static constexpr std::size_t row_multiple = std::lcm(bundle_rows, band_height);

  /// Enough for long streams of weights when there are few tokens.
  static constexpr std::size_t least_gate_floats = 16 * 1024;

  static Result<Factor> checked_factor(const AnyWeights& w, std::size_t k, std::size_t experts,
                                       const Setting& setting) {
    auto factor = Factor::create(w, setting);
    if (!factor.ok()) return factor;
    if (factor->cols() != k)
      return invalid_argument("X has ", k, " columns but W has ", factor->cols());
    const Status status =
        experts == 0 ? check_no_expert_scales(factor->expert_scales()) : factor->unstack(experts);
    if (!status.ok()) return status;
    return factor;
  }

  Status take_weights(const Projection& p, std::size_t k, std::size_t experts,
                      const Setting& setting) {
    const auto w = checked_factor(p.w, k, experts, setting);
    if (!w.ok()) return w.status();
    w_ = *w;
    if (!p.gate) return {};

    const auto gate = checked_factor(*p.gate, k, experts, setting);
    if (!gate.ok()) return error(gate.status().code(), "the gate: ", gate.status().message());
    if (gate->rows() != w_.rows())
      return invalid_argument("the gate has ", gate->rows(), " rows but W has ", w_.rows());
    gate_ = *gate;
    return {};
  }

  /// An expert may meet any number of tokens up to `m`.
  void size_scratch(std::size_t m, bool routed) {
    const auto widest = [&](const Factor& w) { return routed ? w.widest_parts(m) : w.parts(m); };
    const Parts parts = widest(w_);
    kernel_bytes_ = parts.thread_bytes();
    if (!gate_) return;
    kernel_bytes_ = (std::max)(kernel_bytes_, widest(*gate_).thread_bytes());
    gate_floats_ = (std::max)(least_gate_floats,
                              parts.blocking.tokens * round_up(parts.blocking.rows, row_multiple));
  }

  std::size_t cleared_rows_per_item() const { return ceil_div(least_item, y_.length); }

  /// Zero has the same bytes in every type of Y.
  void clear_rows(const TokenGroup& group, Range items) const {
    const std::size_t each = cleared_rows_per_item();
    const Range visits = Range{0, group.m}.piece(items.begin * each, items.size() * each);
    for (std::size_t i = visits.begin; i < visits.end; ++i)
      std::memset(y_[group.y_rows[i]], 0, y_.length);
  }

  Parts parts(std::size_t m) const {
    Parts parts = w_.parts(m);
    if (gate_) parts.blocking.rows_per_item = round_up(parts.blocking.rows_per_item, row_multiple);
    return parts;
  }

  Factor w_;
  std::optional<Factor> gate_;
  OutputRows y_{};
  InputRows bias_{};
  Extras extras_;
  std::size_t kernel_bytes_ = 0;
  std::size_t gate_floats_ = 0;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail
}  // namespace bitmill
