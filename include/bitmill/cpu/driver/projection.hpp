// One of a job's products, from its checks to its share of the work.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>

#include "bitmill/core/projection_shape.hpp"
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
    if (Status status = WeightsAccess::plan(p.w, setting, up_); !status.ok()) return status;
    if (p.gate) {
      if (Status status = WeightsAccess::plan(*p.gate, setting, gate_.emplace()); !status.ok())
        return in_gate(status);
    }
    if (Status status = shape_.check(p, shape_of(up_), shape_of(gate_ ? *gate_ : up_),
                                     {x.rows(), x.cols()}, routes);
        !status.ok())
      return status;
    if (shape_.expert_weights) sums_.emplace(*shape_.expert_weights, routes->ids, shape_.n);
    if (!shape_.y.empty()) size_scratch({setting.m, routes != nullptr});
    return {};
  }

  const OutputRows& y() const { return shape_.y; }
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
    if (const char* name = shape_.read_in(memory)) return name;
    return all_plans([&](const Plan& plan) { return !plan.w.overlaps(memory); }) ? nullptr : "W";
  }

  /// One thread calls it before any computes.
  void start(std::byte* shared) const {
    if (sums_) sums_->start(shared);
  }

  std::size_t items(const TokenGroup& group) const {
    if (group.m == 0 || shape_.y.empty()) return 0;
    if (!group.skipped) return cut(group.m).items();
    return shape_.accumulate && !sums_ ? 0 : ceil_div(group.m, skips_per_item());
  }

  void compute(const Work& work, Range items) const {
    if (work.group.skipped) return skip(work, items);
    const Parts parts = cut(work.group.m);
    const Parts gate_parts = gate_ ? gate_->loops->cut(*gate_, {work.group.m}, shape_.n) : parts;
    const Picked<std::byte> to{sums_ ? sums_->results(work.shared) : shape_.y, work.group.y_rows};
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

  static MatrixShape shape_of(const Plan& plan) {
    return {plan.w.rows, plan.w.cols(), plan.w.expert_scales};
  }

  /// Plain floats go straight to their place. Otherwise the sums of a region wait in a buffer,
  /// those of the gate beside those of W, until the epilogue takes them.
  void size_scratch(TokenCount tokens) {
    const Parts parts = up_.loops->cut(up_, tokens, shape_.n);
    loop_bytes_ = parts.thread_bytes();
    if (gate_)
      loop_bytes_ =
          (std::max)(loop_bytes_, gate_->loops->cut(*gate_, tokens, shape_.n).thread_bytes());
    if (shape_.epilogue.changes_nothing() &&
        (sums_ || (shape_.element == Element::f32 && !shape_.accumulate)))
      return;
    const std::size_t block = parts.blocking.mc * round_up(parts.blocking.nc, bundle_rows);
    buffer_floats_ = std::clamp(block * sides(), least_buffer, most_buffer);
  }

  std::size_t sides() const { return shape_.epilogue.gated ? 2 : 1; }

  /// Whole micro-panels where they fit. MC is small enough that a bundle always does.
  std::size_t buffer_cols(std::size_t tokens) const {
    const std::size_t cols = buffer_floats_ / sides() / tokens;
    constexpr std::size_t widest = most_bundle_streams * bundle_rows;
    return cols - cols % (cols >= widest ? widest : bundle_rows);
  }

  Parts cut(std::size_t m) const { return up_.loops->cut(up_, {m}, shape_.n); }

  /// The rows count within the expert, and the first column of `out` stands for its `first_row`.
  void multiply(const Work& work, const Plan& plan, const Parts& parts, Region region,
                Output out) const {
    const std::size_t expert = work.group.expert;
    out.first_row += expert * shape_.expert_rows;
    out.scale = plan.w.stored.scale * scale_of_expert(plan.w.expert_scales, expert);
    out.integers = work.x.is_planes();
    plan.loops->run(plan, parts, work.x.tokens_for(plan, work.records, work.group.x_rows),
                    {region.tokens, region.rows.shifted(expert * shape_.expert_rows)}, out,
                    work.scratch);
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
      return SumsOf{at, work.group.expert * shape_.expert_rows + rows.begin, 1};
    };

    SumsOf up{}, gate{};
    if (shape_.gate_rows == GateRows::even) {
      gate = fill(up_, parts, {2 * cols.begin, 2 * cols.end}, buffer);
      gate.distance = 2;
      up = {gate.sums + 1, gate.first_row + 1, 2};
    } else {
      if (shape_.epilogue.gated)
        gate = fill(gate_ ? *gate_ : up_, gate_parts, cols, buffer + cols.size());
      up = fill(up_, parts, cols.shifted(shape_.expert_rows - shape_.n), buffer);
    }

    for (std::size_t token = tokens.begin; token < tokens.end; ++token) {
      Destination y = sums_ ? Destination{to[token]}
                            : Destination{to[token], shape_.element, shape_.accumulate};
      y.data += cols.begin * size_of(y.element);
      finish_columns(shape_.epilogue, up, gate, work.group.expert * shape_.n + cols.begin,
                     cols.size(), y);
      up.sums += pitch;
      if (shape_.epilogue.gated) gate.sums += pitch;
    }
  }

  void deliver(const Work& work, Range tokens, std::size_t columns) const {
    for (std::size_t i = tokens.begin; i < tokens.end; ++i) {
      const std::size_t visit = work.group.y_rows[i];
      sums_->deliver(work.shared, visit, columns,
                     {shape_.y[sums_->token_of(visit)], shape_.element, shape_.accumulate});
    }
  }

  std::size_t skips_per_item() const { return ceil_div(least_item, shape_.y.length); }

  void skip(const Work& work, Range items) const {
    const std::size_t each = skips_per_item();
    const Range visits = Range{0, work.group.m}.piece(items.begin * each, items.size() * each);
    if (sums_) return deliver(work, visits, shape_.n);
    for (std::size_t i = visits.begin; i < visits.end; ++i)
      std::memset(shape_.y[work.group.y_rows[i]], 0, shape_.y.length);  // zero in every type of Y
  }

  Plan up_;
  std::optional<Plan> gate_;
  ProjectionShape shape_;
  std::optional<ExpertSums> sums_;
  std::size_t loop_bytes_ = 0;
  std::size_t buffer_floats_ = 0;
};

}  // namespace BITMILL_DETAIL
