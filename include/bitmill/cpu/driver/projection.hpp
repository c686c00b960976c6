// One of a job's products, from its checks to its share of the work.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>

#include "bitmill/cpu/driver/activations.hpp"
#include "bitmill/cpu/driver/expert_sums.hpp"
#include "bitmill/cpu/weights.hpp"

namespace BITMILL_DETAIL {

/// What a thread works with.
struct Work {
  const Input& x;
  const std::byte* records;
  TokenGroup group;
  std::byte* shared;  ///< The projection's shared_bytes().
  std::byte* scratch;
};

class CheckedProjection {
 public:
  CheckedProjection() {}  // not `= default`, so that adding one to a list zeroes nothing twice

  /// `routes` is null where there are no experts.
  Status check(const Projection& p, const Input& x, const Routes* routes, const Setting& setting) {
    if (Status status = check_weights(p, x, routes, setting); !status.ok()) return status;
    if (Status status = check_epilogue(p, up_.w.rows, epilogue_); !status.ok()) return status;
    if (p.expert_weights) {
      const auto sums = ExpertSums::create(*p.expert_weights, routes, n_);
      if (!sums.ok()) return sums.status();
      sums_ = *sums;
    }
    const std::size_t m = sums_ ? routes->ids.count : setting.m;
    if (Status status = check_y(p, m, routes ? "the product" : "X"); !status.ok()) return status;
    if (!y_.empty()) size_scratch({setting.m, routes != nullptr});
    return {};
  }

  const OutputRows& y() const { return y_; }
  std::size_t thread_bytes() const { return loop_bytes_ + buffer_floats_ * sizeof(float); }

  /// What it needs of the workspace. Nothing where that is more than memory can hold.
  std::optional<std::size_t> shared_bytes() const { return sums_ ? sums_->bytes() : 0; }

  /// Whether `holds(plan)` for W and for the gate.
  template <class Predicate>
  bool all_plans(const Predicate& holds) const {
    return holds(up_) && (!gate_ || holds(*gate_));
  }

  /// The name of what it reads that lies in `memory`, or null.
  const char* read_in(const OutputRows& memory) const {
    const auto holds = [&](std::span<const float> values) {
      return overlap(as_row(std::as_bytes(values)), memory);
    };
    const Epilogue& e = epilogue_;
    if (holds(e.bias) || holds(e.up.bias) || holds(e.gate.bias)) return "a bias";
    if (holds(e.up.scales) || holds(e.gate.scales)) return "the scales of rows";
    if (sums_ && overlap(sums_->weights(), memory)) return "expert_weights";
    const auto apart = [&](const Plan& plan) {
      return !overlap(plan.w.memory, memory) && !holds(plan.w.expert_scales);
    };
    return all_plans(apart) ? nullptr : "W";
  }

  /// One thread calls it before any computes.
  void start(std::byte* shared) const {
    if (sums_) sums_->start(shared);
  }

  std::size_t items(const TokenGroup& group) const {
    if (group.m == 0 || y_.empty()) return 0;
    if (!group.skipped) return cut(group.m).items();
    return accumulate_ && !sums_ ? 0 : ceil_div(group.m, skips_per_item());
  }

  void compute(const Work& work, Range items) const {
    if (work.group.skipped) return skip(work, items);
    const Parts parts = cut(work.group.m);
    const Parts gate_parts = gate_ ? gate_->loops->cut(*gate_, {work.group.m}, n_) : parts;
    const Picked<std::byte> to{sums_ ? sums_->results(work.shared) : y_, work.group.y_rows};
    parts.for_each(items, [&](Region region) {
      if (buffer_floats_ == 0) {
        multiply(work, up_, parts, region, {to});
      } else {
        for (std::size_t first = region.rows.begin; first < region.rows.end;) {
          const Range cols = region.rows.piece(first, buffer_cols(region.tokens.size()));
          multiply_and_finish(work, parts, gate_parts, {region.tokens, cols}, to);
          first = cols.end;
        }
      }
      if (sums_) deliver(work, region.tokens, region.rows.size());
    });
  }

 private:
  /// In floats. The first is enough for long streams of weights when there are few tokens.
  static constexpr std::size_t least_buffer = 32 * 1024, most_buffer = 192 * 1024;

  static Status check_matrix(const AnyWeights& w, const Input& x, bool routed,
                             const Setting& setting, Plan& plan) {
    if (Status status = WeightsAccess::plan(w, setting, plan); !status.ok()) return status;
    if (plan.w.cols() != x.cols())
      return invalid_argument("X has ", x.cols(), " columns but W has ", plan.w.cols());
    const ExpertScales scales = plan.w.expert_scales;
    if (!routed) return check_no_expert_scales(scales);
    if (plan.w.rows % setting.experts != 0) {
      return invalid_argument("W has ", plan.w.rows, " rows, which ", setting.experts,
                              " experts cannot share");
    }
    if (scales.empty() || scales.size() == setting.experts) return {};
    return invalid_argument("W has ", scales.size(), " expert scales, but there are ",
                            setting.experts, " experts");
  }

  Status check_weights(const Projection& p, const Input& x, bool routed, const Setting& setting) {
    if (Status status = check_matrix(p.w, x, routed, setting, up_); !status.ok()) return status;
    n_ = expert_rows_ = up_.w.rows / setting.experts;
    gate_rows_ = p.gate_rows;
    if (gate_rows_ != GateRows::none) {
      if (gate_rows_ != GateRows::first_half && gate_rows_ != GateRows::even)
        return invalid_argument("there are no gate_rows numbered ", static_cast<int>(gate_rows_));
      if (p.gate) return invalid_argument("both `gate` and `gate_rows` are given");
      if (n_ % 2 != 0) return invalid_argument("gate and up cannot share ", n_, " rows");
      n_ /= 2;
    }
    if (!p.gate) return {};
    if (Status status = check_matrix(*p.gate, x, routed, setting, gate_.emplace()); !status.ok())
      return error(status.code(), "the gate: ", status.message());
    if (gate_->w.rows == up_.w.rows) return {};
    return invalid_argument("the gate has ", gate_->w.rows, " rows but W has ", up_.w.rows);
  }

  /// Y needs the `m` rows that `source` has.
  Status check_y(const Projection& p, std::size_t m, const char* source) {
    const AnyView<void>& y = ViewAccess::view(p.y);
    const auto rows = y.checked("Y", max_rows);
    if (!rows.ok()) return rows.status();
    if (y.view.cols != n_)
      return invalid_argument("Y has ", y.view.cols, " columns but the product has ", n_);
    if (rows->count != m)
      return invalid_argument(source, " has ", m, " rows but Y has ", rows->count);
    y_ = *rows;
    element_ = y.element;
    accumulate_ = p.accumulate;
    return {};
  }

  /// Plain floats go straight to their place. Otherwise the sums of a region wait in a buffer,
  /// those of the gate beside those of W, until the epilogue takes them.
  void size_scratch(TokenCount tokens) {
    const Parts parts = up_.loops->cut(up_, tokens, n_);
    loop_bytes_ = parts.thread_bytes();
    if (gate_)
      loop_bytes_ = (std::max)(loop_bytes_, gate_->loops->cut(*gate_, tokens, n_).thread_bytes());
    if (epilogue_.changes_nothing() && (sums_ || (element_ == Element::f32 && !accumulate_)))
      return;
    const std::size_t block = parts.blocking.mc * round_up(parts.blocking.nc, bundle_rows);
    buffer_floats_ = std::clamp(block * sides(), least_buffer, most_buffer);
  }

  std::size_t sides() const { return epilogue_.gated ? 2 : 1; }

  /// Whole micro-panels where they fit. MC is small enough that a bundle always does.
  std::size_t buffer_cols(std::size_t tokens) const {
    const std::size_t cols = buffer_floats_ / sides() / tokens;
    constexpr std::size_t widest = most_bundle_streams * bundle_rows;
    return cols - cols % (cols >= widest ? widest : bundle_rows);
  }

  Parts cut(std::size_t m) const { return up_.loops->cut(up_, {m}, n_); }

  /// The rows count within the expert, and the first column of `out` stands for its `first_row`.
  void multiply(const Work& work, const Plan& plan, const Parts& parts, Region region,
                Output out) const {
    const std::size_t expert = work.group.expert;
    out.first_row += expert * expert_rows_;
    out.scale = plan.w.stored.scale * scale_of_expert(plan.w.expert_scales, expert);
    out.integers = work.x.is_planes();
    plan.loops->run(plan, parts, work.x.tokens_for(plan, work.records, work.group.x_rows),
                    {region.tokens, region.rows.shifted(expert * expert_rows_)}, out, work.scratch);
  }

  /// The region's rows are columns of Y.
  void multiply_and_finish(const Work& work, const Parts& parts, const Parts& gate_parts,
                           Region region, const Picked<std::byte>& to) const {
    const Range tokens = region.tokens, cols = region.rows;
    auto* const buffer = reinterpret_cast<float*>(work.scratch + loop_bytes_);
    const std::size_t pitch = sides() * cols.size();
    const auto fill = [&](const Plan& plan, const Parts& cut, Range rows, float* at) {
      const OutputRows floats{reinterpret_cast<std::byte*>(at), tokens.size(), 0,
                              pitch * sizeof(float)};
      multiply(work, plan, cut, {tokens, rows}, {{floats}, tokens.begin, rows.begin});
      return SumsOf{at, work.group.expert * expert_rows_ + rows.begin, 1};
    };

    SumsOf up{}, gate{};
    if (gate_rows_ == GateRows::even) {
      gate = fill(up_, parts, {2 * cols.begin, 2 * cols.end}, buffer);
      gate.distance = 2;
      up = {gate.sums + 1, gate.first_row + 1, 2};
    } else {
      if (epilogue_.gated)
        gate = fill(gate_ ? *gate_ : up_, gate_parts, cols, buffer + cols.size());
      up = fill(up_, parts, cols.shifted(expert_rows_ - n_), buffer);
    }

    for (std::size_t token = tokens.begin; token < tokens.end; ++token) {
      Destination y =
          sums_ ? Destination{to[token]} : Destination{to[token], element_, accumulate_};
      y.data += cols.begin * size_of(y.element);
      finish_columns(epilogue_, up, gate, work.group.expert * n_ + cols.begin, cols.size(), y);
      up.sums += pitch;
      if (epilogue_.gated) gate.sums += pitch;
    }
  }

  void deliver(const Work& work, Range tokens, std::size_t columns) const {
    for (std::size_t i = tokens.begin; i < tokens.end; ++i) {
      const std::size_t visit = work.group.y_rows[i];
      sums_->deliver(work.shared, visit, columns,
                     {y_[sums_->token_of(visit)], element_, accumulate_});
    }
  }

  std::size_t skips_per_item() const { return ceil_div(least_item, y_.length); }

  void skip(const Work& work, Range items) const {
    const std::size_t each = skips_per_item();
    const Range visits = Range{0, work.group.m}.piece(items.begin * each, items.size() * each);
    if (sums_) return deliver(work, visits, n_);
    for (std::size_t i = visits.begin; i < visits.end; ++i)
      std::memset(y_[work.group.y_rows[i]], 0, y_.length);  // zero in every type of Y
  }

  Plan up_;
  std::optional<Plan> gate_;
  GateRows gate_rows_ = GateRows::none;
  std::size_t expert_rows_ = 0;
  std::size_t n_ = 0;  // the columns of Y
  Epilogue epilogue_;
  std::optional<ExpertSums> sums_;
  OutputRows y_{};
  Element element_ = Element::f32;
  bool accumulate_ = false;
  std::size_t loop_bytes_ = 0;
  std::size_t buffer_floats_ = 0;
};

}  // namespace BITMILL_DETAIL
