// The driver. Every product is a job: some projections of one X, checked once and laid out in one
// workspace. A plain matmul has one projection, and a mixture of experts has several groups of
// tokens. Whose threads run it is for runners.hpp to say.
//
//   | State | pieces | groups | tokens' records | experts' results | threads' scratch |
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <span>

#include "bitmill/cpu/driver/projection.hpp"
#include "bitmill/cpu/driver/runners.hpp"
#include "bitmill/cpu/input.hpp"

namespace BITMILL_DETAIL {

/// The arguments of a product.
struct Request {
  const InputSource& x;
  std::span<const Projection> projections;
  const Routing* routing;  ///< Null where there are no experts.
  MatmulOptions options;
  bool plain = false;  ///< Whether the caller gave one W and one Y, and so knows of no projection.
};

class Job {
 public:
  /// What `plan` leaves at the start of the workspace.
  struct State {
    std::size_t pieces;
    std::optional<BadId> bad_id;
  };

  /// It reads neither X nor the ids.
  Status check(const Request& request, Isa isa, const Tuning& tuning, std::size_t threads) {
    if (request.projections.size() > max_projections) {
      return invalid_argument("a call takes at most ", max_projections, " projections, got ",
                              request.projections.size());
    }
    isa_ = isa;
    if (Status status = check_input(request); !status.ok()) return status;

    Setting setting{isa, &tuning, threads, request.options, x_.rows()};
    if (routes_) {
      setting.m = routes_->visits();
      setting.experts = routes_->experts;
      // With one token, each expert's product is for one token too, however many rows X has.
      if (routes_->ids.count == 1 && !prepared_) setting.tokens = 1;
    }
    for (const Projection& given : request.projections) {
      if (Status status = check_projection(given, setting); !status.ok())
        return request.plain ? status : in_projection(projections_.size() - 1, status);
    }
    for (std::size_t i = 0; i < projections_.size(); ++i) {
      if (const char* other = user_of(projections_[i].y(), i)) {
        Status status = invalid_argument("Y overlaps ", other);
        return request.plain ? status : in_projection(i, status);
      }
    }
    if (request.plain) {
      const std::size_t x = request.x.matrix.view.batch;
      const std::size_t y = ViewAccess::view(request.projections[0].y).view.batch;
      if (x > 1 && y > 1 && x != y)
        return invalid_argument("X has a batch of ", x, " but Y of ", y);
    }
    return lay_out(threads);
  }

  std::size_t workspace_bytes() const { return bytes_; }

  std::uint64_t fingerprint() const {
    Fingerprint print;
    for (const std::size_t size : {bytes_, x_.rows(), x_.cols()}) print.mix(size);
    print.mix(prepared_ ? prepared_ : x_.address());
    if (routes_) print.mix(routes_->ids.data);
    for (const CheckedProjection& projection : projections_) {
      print.mix(projection.y().data);
      projection.all_plans([&](const Plan& plan) {
        print.mix(plan.w.address());
        print.mix(plan.w.rows);
        return true;
      });
    }
    return print.value;
  }

  /// PreparedActivations may have been filled again since `check`. This says whether they still
  /// fit.
  Status check_refill() const {
    if (!prepared_) return {};
    if (Status status = check_prepared(); !status.ok()) return status;
    if (input().rows() != x_.rows() || input().cols() != x_.cols()) {
      return invalid_argument("the task was made for X of ", x_.rows(), " x ", x_.cols(),
                              ", but the PreparedActivations now hold ", input().rows(), " x ",
                              input().cols());
    }
    for (std::size_t i = 0; i < projections_.size(); ++i) {
      if (Status status = check_forms(projections_[i]); !status.ok())
        return in_projection(i, status);
    }
    return {};
  }

  /// The name of what the job reads or writes in `memory`, or null. It skips one projection's Y.
  const char* user_of(const OutputRows& memory, std::size_t skipped = max_projections) const {
    if (x_.overlaps(memory)) return "X";
    if (routes_ && overlap(routes_->ids, memory)) return "the ids";
    for (std::size_t i = 0; i < projections_.size(); ++i) {
      if (const char* input = projections_[i].read_in(memory)) return input;
      if (i != skipped && overlap(projections_[i].y(), memory)) return "a Y";
    }
    return nullptr;
  }

  /// Groups the tokens by expert, and numbers the items of work.
  std::size_t plan(std::byte* workspace) const {
    State& state = *new (workspace) State{};
    if (routes_) state.bad_id = groups(workspace).sort();
    if (state.bad_id) return 0;
    std::size_t count = 0;
    for (std::size_t i = 0; i < projections_.size(); ++i)
      projections_[i].start(workspace + shared_at_[i]);
    for (std::size_t index = 0; index < (routes_ ? Groups::count(*routes_) : 1); ++index) {
      const TokenGroup group = group_of(workspace, index);
      for (std::size_t i = 0; group.m != 0 && i < projections_.size(); ++i) {
        const Range items{count, count + projections_[i].items(group)};
        new (pieces(workspace) + state.pieces++) Piece{items, i, index};
        count = items.end;
      }
    }
    return count;
  }

  /// Prepares one thread's even share of the tokens.
  void prepare(std::byte* workspace, std::size_t thread, std::size_t threads) const {
    if (!prepares()) return;
    const std::size_t each = ceil_div(x_.rows(), threads);
    x_.prepare(Range{0, x_.rows()}.piece(thread * each, each), workspace + records_at_,
               scratch(workspace, thread));
  }

  /// Or all of them, on a ThreadPool.
  template <class Pool>
  void prepare(std::byte* workspace, Pool& pool) const {
    if (prepares()) x_.prepare(pool, workspace + records_at_, scratch(workspace, 0), thread_bytes_);
  }

  static State& state(std::byte* workspace) {
    return *std::launder(reinterpret_cast<State*>(workspace));
  }

  Status verdict(std::byte* workspace) const {
    const auto& bad_id = state(workspace).bad_id;
    return bad_id ? bad_id->refusal(*routes_) : Status();
  }

  void compute(std::byte* workspace, Range items, std::size_t thread) const {
    const std::byte* const records =
        prepared_ ? prepared_->records.data() : workspace + records_at_;
    const Piece* piece =
        std::partition_point(pieces(workspace), pieces(workspace) + state(workspace).pieces,
                             [&](const Piece& p) { return p.items.end <= items.begin; });
    for (; items.begin < items.end; items.begin = (piece++)->items.end) {
      if (piece->items.size() == 0) continue;
      const std::size_t first = piece->items.begin;
      projections_[piece->projection].compute(
          {input(), records, group_of(workspace, piece->group),
           workspace + shared_at_[piece->projection], scratch(workspace, thread)},
          {items.begin - first, (std::min)(items.end, piece->items.end) - first});
    }
  }

 private:
  /// The items of one projection with one group of tokens.
  struct Piece {
    Range items;
    std::size_t projection;
    std::size_t group;
  };

  static constexpr std::size_t pieces_at = round_up(sizeof(State), cache_line);

  /// X as it is now.
  const Input& input() const { return prepared_ ? prepared_->input : x_; }

  Status check_prepared() const {
    if (!prepared_ || prepared_->isa == Isa::best)
      return invalid_argument("the PreparedActivations hold nothing");
    if (prepared_->isa == isa_) return {};
    return invalid_argument("X was prepared for ", name(prepared_->isa),
                            " but the product runs on ", name(isa_));
  }

  Status check_forms(const CheckedProjection& projection) const {
    if (projection.all_plans([&](const Plan& plan) { return input().has(plan); })) return {};
    return invalid_argument("X was not prepared for such weights with these options");
  }

  Status check_input(const Request& request) {
    const InputSource& x = request.x;
    if (x.prepared && *x.prepared) {
      prepared_ = &**x.prepared;
      x_ = prepared_->input;
    }
    Status status = x.prepared ? check_prepared()
                    : x.planes ? x_.take(*x.planes)
                               : x_.take(x.matrix, true);
    if (!status.ok() || request.routing == nullptr) return status;
    const auto routes = checked_routes(*request.routing, x_.rows());
    if (routes.ok()) routes_ = *routes;
    return routes.status();
  }

  Status check_projection(const Projection& given, const Setting& setting) {
    CheckedProjection& projection = projections_.add();
    Status status = projection.check(given, x_, routes_ ? &*routes_ : nullptr, setting);
    if (!status.ok()) return status;
    if (prepared_) return check_forms(projection);
    projection.all_plans([&](const Plan& plan) {
      if (!projection.y().empty()) x_.want(plan);
      return true;
    });
    return {};
  }

  Status lay_out(std::size_t threads) {
    WorkspaceLayout layout(pieces_at);
    const std::size_t busy = routes_ ? (std::min)(Groups::count(*routes_), routes_->visits()) : 1;
    layout.take(checked_mul(busy, projections_.size() * sizeof(Piece)));
    groups_at_ =
        layout.take(checked_mul(routes_ ? Groups::words(*routes_) : 0, sizeof(std::uint32_t)));
    records_at_ = layout.take(checked_mul(prepares() ? x_.rows() : 0, x_.stride()));

    thread_bytes_ = prepares() ? x_.thread_bytes() : 0;
    for (std::size_t i = 0; i < projections_.size(); ++i) {
      shared_at_[i] = layout.take(projections_[i].shared_bytes());
      thread_bytes_ =
          (std::max)(thread_bytes_, round_up(projections_[i].thread_bytes(), cache_line));
    }
    scratch_at_ = layout.take(checked_mul(threads, thread_bytes_));
    return layout.finish(bytes_);
  }

  bool prepares() const { return !prepared_ && x_.stride() != 0; }

  static Piece* pieces(std::byte* workspace) {
    return reinterpret_cast<Piece*>(workspace + pieces_at);
  }

  Groups groups(std::byte* workspace) const {
    return {*routes_, reinterpret_cast<std::uint32_t*>(workspace + groups_at_)};
  }

  TokenGroup group_of(std::byte* workspace, std::size_t index) const {
    return routes_ ? groups(workspace)[index] : TokenGroup{.m = x_.rows()};
  }

  std::byte* scratch(std::byte* workspace, std::size_t thread) const {
    return workspace + scratch_at_ + thread * thread_bytes_;
  }

  Isa isa_ = Isa::best;
  Input x_;  // as `check` found it
  const PreparedInput* prepared_ = nullptr;
  std::optional<Routes> routes_;
  ShortList<CheckedProjection, max_projections> projections_;
  std::size_t groups_at_ = 0;
  std::size_t records_at_ = 0;
  std::array<std::size_t, max_projections> shared_at_{};
  std::size_t scratch_at_ = 0;
  std::size_t thread_bytes_ = 0;
  std::size_t bytes_ = 0;
};

/// Checks a product and runs it, on the context's threads and in its memory.
BITMILL_ENTRY Status run_job(Context& context, const Request& request);

#if BITMILL_DEFINES

BITMILL_ENTRY Status run_job(Context& context, const Request& request) {
  const auto checked = checked_state(context);
  if (!checked.ok()) return checked.status();
  ContextState& state = **checked;
  Job job;
  const Status status = job.check(request, state.isa, state.tuning, state.pool.threads());
  return status.ok() ? run_on_context(state, job) : status;
}

#endif

}  // namespace BITMILL_DETAIL
