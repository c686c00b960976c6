#include "schedule.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "sorting.hpp"
#include "staging.hpp"
#include "transform.hpp"

namespace bitmill::detail::cu {
namespace {

Router router_of(const Routes& routes) {
  return {reinterpret_cast<const std::int32_t*>(routes.ids.data),
          routes.ids.stride / sizeof(std::int32_t), static_cast<unsigned>(routes.slots),
          static_cast<unsigned>(routes.experts), routes.row_each};
}

/// Where `up` starts among an expert's rows, or its sums. A gate within W starts at 0.
std::size_t first_up_row(const ProjectionShape& shape) {
  return shape.gate_rows == GateRows::even ? 1 : shape.expert_rows - shape.n;
}

Finish finish_of(const JobProjection& p) {
  const auto from = [](std::span<const float> values, std::size_t first = 0) {
    return values.empty() ? nullptr : values.data() + first;
  };
  const auto side = [&](const CheckedWeights& w, const RowTerms& terms, std::size_t first) {
    return SideTerms{from(w.expert_scales), from(terms.scales, first), from(terms.bias, first)};
  };
  const ProjectionShape& shape = p.shape;
  const Epilogue& e = shape.epilogue;
  return {.y = p.y,
          .plain = e.changes_nothing() && !shape.accumulate && p.w.expert_scales.empty(),
          .gated = e.gated,
          .alternating = shape.gate_rows == GateRows::even,
          .accumulate = shape.accumulate,
          .nonlinearity = e.nonlinearity,
          .clamp = e.clamp,
          .scale = e.scale,
          .expert_rows = static_cast<unsigned>(shape.expert_rows),
          .bias = from(e.bias),
          .up = side(p.w, e.up, first_up_row(shape)),
          .gate = e.gated ? side(p.gate ? *p.gate : p.w, e.gate, 0) : SideTerms{}};
}

/// With its whole epilogue.
Member member_of(const JobProjection& p) {
  const ProjectionShape& shape = p.shape;
  Member member{p.w.slice,
                p.gate ? p.gate->slice : Slice{},
                {static_cast<unsigned>(shape.expert_rows)},
                finish_of(p)};
  if (shape.gate_rows == GateRows::first_half) {
    member.gate = member.w;
    member.w.first_row += shape.n;
  }
  member.w.traits.n = member.gate.traits.n = member.paired() ? shape.n : shape.expert_rows;
  return member;
}

/// What one plan must suit to serve both: the wider format, and the sparse forms that both have.
void widen(gpu::WeightTraits& all, const gpu::WeightTraits& w) {
  if (w.kind == gpu::WeightKind::blocks &&
      unit_shape(w.format).bytes > unit_shape(all.format).bytes)
    all.format = w.format;
  const auto join = [](std::optional<double>& held, const std::optional<double>& other) {
    held = held && other ? std::max(held, other) : std::nullopt;
  };
  join(all.ternary.tile_share, w.ternary.tile_share);
  join(all.ternary.list_share, w.ternary.list_share);
}

}  // namespace

// Beyond that, more than a tenth of the visits would read an expert that another has read.
bool Schedule::has_few_visits(const Routes& routes) {
  const std::size_t visits = routes.visits();
  return visits <= gpu::Grid::max_yz && (routes.ids.count == 1 || 4 * visits <= routes.experts);
}

Schedule::Schedule(const Job& job, const Chooser& choose, std::uintptr_t workspace, bool sorts)
    : job_(job),
      choose_(choose),
      workspace_(workspace),
      sorts_(sorts),
      router_(job.routes ? router_of(*job.routes) : Router{}),
      rows_(job.routes ? job.routes->visits() : job.x.rows) {}

Status Schedule::make() {
  if (Status status = lay_out_input(); !status.ok()) return status;
  ShortList<Candidate, max_projections> whole;
  Candidates finishing;
  for (const JobProjection& p : job_.projections) {
    if (p.shape.y.empty()) continue;
    if (can_finish(p)) {
      finishing.add(&whole.add(Candidate{member_of(p), &p}));
    } else if (Status status = stage(p); !status.ok()) {
      return status;
    }
  }
  // This stages those whose plans turn out to have no epilogue.
  if (Status status = place_all(finishing, Sharing::mixable_formats); !status.ok()) return status;
  Candidates plain;
  for (const Candidate& candidate : staged_members_) plain.add(&candidate);
  if (Status status = place_all(plain, Sharing::mixable_formats); !status.ok()) return status;

  std::size_t most = 0;
  for (const Launch& launch : launches_) most = std::max(most, launch.plan.workspace_bytes);
  plans_ = take<std::byte>(most == 0 ? 0 : most - (workspace_alignment - 1));
  bytes_ = carver_.size();
  return {};
}

Status Schedule::run(const Queue& queue) const {
  const std::size_t visits = job_.routes ? job_.routes->visits() : 0;
  Status status = sorts_ ? sort_visits(queue, router_, visits, group_, rows_) : Status();
  std::optional<std::uint64_t> transformed_by, gathered_after;  // hashes of transforms
  for (const auto& [target, problem, plan, members] : launches_) {
    const Resident& w = *members[0].w.whole;
    const std::uint64_t basis = problem.w.transform;
    Input x = job_.x;
    if (basis != 0) {
      if (status.ok() && std::exchange(transformed_by, basis) != basis)
        status = transform_input(queue, w.transform, x, transformed_);
      x = {reinterpret_cast<const std::byte*>(transformed_), x.rows, x.cols,
           transformed_pitch(x.cols) * sizeof(float), Element::f32};
    }
    if (sorts_ && !uses_halves(problem.w, job_.options)) {
      const std::size_t pitch = gathered_pitch(x.cols, x.element);
      if (status.ok() && std::exchange(gathered_after, basis) != basis)
        status = gather_visits(queue, router_, visits, x, gathered_, pitch);
      x = {gathered_, rows_, x.cols, pitch, x.element};
    }
    if (!status.ok()) return status;
    status = w.multiply({queue, target, problem, plan, x, router_, visits, members, plans_});
  }
  return status.ok() && staged_.size() != 0 ? finish_staged(queue, router_, staged_.span())
                                            : status;
}

template <class T>
T* Schedule::take(std::size_t count) {
  return reinterpret_cast<T*>(workspace_ + carver_.take(count * sizeof(T)));
}

Status Schedule::lay_out_input() {
  bool any_dense = false, gathers = false, transforms = false;
  for (const JobProjection& p : job_.projections) {
    for (const CheckedWeights* w : {&p.w, p.gate ? &*p.gate : &p.w}) {
      any_dense |= w->slice.traits.kind == gpu::WeightKind::dense;
      gathers |= !uses_halves(w->slice.traits, job_.options);
      transforms |= w->slice.traits.transform != 0;
    }
  }
  const Input& x = job_.x;
  if (sorts_) {
    const std::size_t visits = rows_;
    group_ = group_for(visits, router_.experts, any_dense);
    rows_ = sorted_rows(visits, router_.experts, group_);
    if (Status status = check_area(rows_, x.cols); !status.ok()) return status;
    router_.places = take<unsigned>(visits);
    router_.row_experts = take<int>(rows_);
    const std::size_t pitch = gathered_pitch(x.cols, transforms ? Element::f32 : x.element);
    if (gathers) gathered_ = take<std::byte>(rows_ * pitch);
  }
  if (transforms) transformed_ = take<float>(x.rows * transformed_pitch(x.cols));
  return {};
}

bool Schedule::can_finish(const JobProjection& p) const {
  const ProjectionShape& shape = p.shape;
  if (job_.x.cols == 0 || sorts_ || shape.expert_weights) return false;
  const bool aligned = shape.expert_rows % row_grain(p.w.slice.traits.kind) == 0;
  return (aligned || router_.experts == 1) && pairs_up(p, shape.gate_rows, shape.expert_rows);
}

Status Schedule::stage(const JobProjection& p) {
  const ProjectionShape& shape = p.shape;
  Staged& staged =
      staged_.add(Staged{.finish = finish_of(p), .splits = job_.x.cols == 0 ? 0U : 1U});
  if (shape.expert_weights) {
    staged.expert_weights = reinterpret_cast<const float*>(shape.expert_weights->data);
    staged.weights_stride = shape.expert_weights->stride / sizeof(float);
  }
  if (staged.splits == 0) return {};

  const auto up = stage_matrix(p.w.slice);
  const auto gate = up.ok() && p.gate ? stage_matrix(p.gate->slice) : up;
  if (!gate.ok()) return gate.status();
  staged.up = *up;
  staged.gate = *gate;
  staged.up.first = static_cast<unsigned>(first_up_row(shape));
  staged.spread = staged.finish.alternating ? ~0U : 0;
  return {};
}

Result<StagedSums> Schedule::stage_matrix(const Slice& w) {
  const ExpertWindow window(w.traits, router_.experts);
  if (Status status = check_area(rows_, window.stride()); !status.ok()) return status;
  auto* const sums = take<float>(rows_ * window.stride());
  Member member{.w = w,
                .experts = window.rows,
                .finish = {{reinterpret_cast<std::byte*>(sums), rows_, window.width,
                            window.stride() * sizeof(float)}}};
  member.w.traits.n = window.width;
  staged_members_.add(Candidate{member, nullptr});
  return StagedSums{sums, window.stride(), 0, window.rows};
}

Status Schedule::place_all(const Candidates& candidates, Sharing sharing) {
  const auto shares = [&](const gpu::WeightTraits& a, const gpu::WeightTraits& b) {
    if (sharing == Sharing::alone || a.kind != b.kind || a.transform != b.transform) return false;
    return a.format == b.format ||
           (sharing == Sharing::mixable_formats && can_mix(a.format, b.format));
  };
  if (candidates.size() == 0) return {};
  Candidates group, rest;
  for (const Candidate* candidate : candidates) {
    const bool joins =
        group.size() == 0 || (group.size() < max_projections &&
                              shares(group[0]->member.w.traits, candidate->member.w.traits));
    (joins ? group : rest).add(candidate);
  }
  const Status status = place(group);
  return status.ok() ? place_all(rest, sharing) : status;
}

Status Schedule::place(const Candidates& group) {
  const Member& first = group[0]->member;
  const bool mixed = std::ranges::any_of(group, [&](const Candidate* c) {
    return c->member.w.traits.format != first.w.traits.format;
  });
  Launch launch = launch_for(group, mixed);
  if (serves(launch, group, mixed)) {
    launch.members = {members_.end(), group.size()};
    for (const Candidate* candidate : group) members_.add(candidate->member);
    launches_.add(launch);
    return {};
  }
  if (group.size() > 1) return place_all(group, mixed ? Sharing::one_format : Sharing::alone);
  if (group[0]->unstaged != nullptr) return stage(*group[0]->unstaged);
  return refusal_of(launch.plan.ok() ? refuse("no kernel runs by visit") : launch.plan,
                    launch.target, launch.problem);
}

Schedule::Launch Schedule::launch_for(const Candidates& group, bool mixed) const {
  const bool by_visit = job_.routes && !sorts_;
  const gpu::WeightTraits& first = group[0]->member.w.traits;
  gpu::Problem problem{first,
                       by_visit ? 1 : rows_,
                       first.transform != 0 ? Element::f32 : job_.x.element,
                       job_.options,
                       {.group = group_, .one_launch = by_visit}};
  std::size_t bands = 0;
  for (const Candidate* candidate : group) {
    const Member& member = candidate->member;
    widen(problem.w, member.w.traits);
    if (member.paired()) widen(problem.w, member.gate.traits);
    problem.demands.gate |= member.paired();
    bands += ceil_div(member.w.traits.n, band_step(problem.w.kind, member.paired()));
  }
  if (group.size() > 1 || problem.demands.gate) problem.w.n = bands * band_height(problem.w.kind);

  // Each visit has its share of the card. Each format may end with a thread block that is not full.
  gpu::Target target = job_.device().target();
  if (by_visit) target.multiprocessors = std::max<std::size_t>(target.multiprocessors / rows_, 1);
  if (mixed && target.multiprocessors > 2 * group.size())
    target.multiprocessors -= group.size() - 1;
  return {target, problem, choose_(target, problem), {}};
}

bool Schedule::serves(const Launch& launch, const Candidates& group, bool mixed) {
  const gpu::Plan& plan = launch.plan;
  if (!plan.ok()) return false;
  if (mixed) return plan.kernel == gpu_halves::fused;
  if (finishes(plan, launch.problem.w.kind)) return true;
  const Finish& finish = group[0]->member.finish;
  return group.size() == 1 && finish.plain && !launch.problem.demands.one_launch &&
         (finish.y.element == Element::f32 || !needs_float_y(plan));
}

}  // namespace bitmill::detail::cu
