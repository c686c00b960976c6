// Several projections of one X, checked once and laid out in one workspace. Whose threads run it is
// for matmul.hpp and task.hpp to say.
//
//   workspace | State | pieces | groups | a record for each token | each thread's scratch |
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <optional>
#include <span>

#include "bitmill/cpu/engine/input.hpp"
#include "bitmill/cpu/engine/projection.hpp"
#include "bitmill/cpu/engine/routing.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

class Job {
 public:
  /// What `plan` leaves at the start of the workspace.
  struct State {
    std::atomic<std::size_t> unclaimed;
    std::size_t items;
    std::size_t pieces;
    std::optional<BadId> bad_id;
  };

  /// It reads neither X nor the ids. `routing` may be null.
  Status init(const AnyInput& x, std::span<const Projection> projections, const Routing* routing,
              Isa isa, std::size_t threads, const MatmulOptions& options) {
    if (projections.size() > max_projections) {
      return invalid_argument("a call takes at most ", max_projections, " projections, got ",
                              projections.size());
    }
    if (Status status = take_input(x, routing, isa); !status.ok()) return status;

    // A lone token is one for each of its experts too, but X may have been prepared without
    // knowing.
    const bool lone = routes_ && routes_->ids.count == 1 && !x_.prepared;
    const Setting setting{isa, lone ? 1 : x_.rows.count,
                          routes_ ? routes_->visits() : x_.rows.count, threads, options};
    for (; count_ < projections.size(); ++count_) {
      if (Status status = take_projection(projections[count_], setting); !status.ok())
        return error(status.code(), "projection ", count_, ": ", status.message());
    }
    for (std::size_t i = 0; i < count_; ++i) {
      if (const char* other = user_of(projections_[i].y(), i))
        return invalid_argument("projection ", i, ": Y overlaps ", other);
    }
    return lay_out(threads);
  }

  std::size_t workspace_bytes() const { return bytes_; }

  /// The name of what the job reads or writes in `memory`, or null. It skips one projection's Y.
  const char* user_of(const OutputRows& memory, std::size_t skipped = max_projections) const {
    if (overlap(x_.rows, memory)) return "X";
    if (routes_ && overlap(routes_->ids, memory)) return "the ids";
    for (std::size_t i = 0; i < count_; ++i) {
      if (const char* input = projections_[i].read_in(memory)) return input;
      if (i != skipped && overlap(projections_[i].y(), memory)) return "a Y";
    }
    return nullptr;
  }

  // The steps, in their order. The first two may run at once. The workspace starts at a cache line.

  /// Groups the tokens by expert, and numbers the items of work. One thread does it.
  void plan(std::byte* workspace) const {
    State& state = *new (workspace) State{};
    if (routes_) state.bad_id = groups(workspace).sort();
    if (state.bad_id) return;
    for (std::size_t expert = 0; expert < (routes_ ? routes_->experts : 1); ++expert) {
      const std::size_t m = group_of(workspace, expert).m;
      for (std::size_t i = 0; m != 0 && i < count_; ++i) {
        const Range items{state.items, state.items + projections_[i].items(m)};
        new (pieces(workspace) + state.pieces++) Piece{items, i, expert};
        state.items = items.end;
      }
    }
    state.unclaimed = state.items;
  }

  /// Prepares one thread's even share of the tokens.
  void prepare(std::byte* workspace, std::size_t thread, std::size_t threads) const {
    if (!prepares()) return;
    const std::size_t each = ceil_div(x_.rows.count, threads);
    const Range tokens = Range{0, x_.rows.count}.piece(thread * each, each);
    for (std::size_t token = tokens.begin; token < tokens.end; ++token) {
      x_.forms.prepare(x_.rows[token], workspace + records_at_ + token * x_.forms.stride(),
                       scratch(workspace, thread));
    }
  }

  /// Or all of them, on a pool.
  void prepare(std::byte* workspace, ThreadPool& pool) const {
    if (prepares())
      prepare_on(pool, x_, workspace + records_at_, scratch(workspace, 0), thread_bytes_);
  }

  static State& state(std::byte* workspace) {
    return *std::launder(reinterpret_cast<State*>(workspace));
  }

  Status verdict(std::byte* workspace) const {
    const auto& bad_id = state(workspace).bad_id;
    return bad_id ? routes_->refuse(*bad_id) : Status();
  }

  void compute(std::byte* workspace, Range items, std::size_t thread) const {
    const Piece* piece =
        std::partition_point(pieces(workspace), pieces(workspace) + state(workspace).pieces,
                             [&](const Piece& p) { return p.items.end <= items.begin; });
    for (; items.begin < items.end; items.begin = (piece++)->items.end) {
      if (piece->items.size() == 0) continue;
      const std::size_t first = piece->items.begin;
      projections_[piece->projection].compute(
          group_of(workspace, piece->expert),
          {items.begin - first, (std::min)(items.end, piece->items.end) - first}, x_.forms, x_.rows,
          x_.prepared ? x_.records : workspace + records_at_, scratch(workspace, thread));
    }
  }

 private:
  /// The items of one projection with one expert.
  struct Piece {
    Range items;
    std::size_t projection;
    std::size_t expert;
  };

  static constexpr std::size_t pieces_at = round_up(sizeof(State), cache_line);

  Status take_input(const AnyInput& x, const Routing* routing, Isa isa) {
    if (const Input* prepared = ViewAccess::prepared(x)) {
      if (!prepared->prepared) return invalid_argument("the PreparedActivations hold nothing");
      if (prepared->isa != isa) {
        return invalid_argument("X was prepared for ", name(prepared->isa),
                                " but the product runs on ", name(isa));
      }
      x_ = *prepared;
    } else {
      const auto input = checked_input(ViewAccess::view(x), true);
      if (!input.ok()) return input.status();
      x_ = *input;
    }
    if (routing == nullptr) return {};
    const auto routes = checked_routes(*routing, x_.rows.count);
    if (routes.ok()) routes_ = *routes;
    return routes.status();
  }

  Status take_projection(const Projection& projection, const Setting& setting) {
    const auto checked = CheckedProjection::create(projection, x_.forms.cols(),
                                                   routes_ ? routes_->experts : 0, setting);
    if (!checked.ok()) return checked.status();
    projections_[count_] = *checked;
    const bool served = checked->all_factors([&](const Factor& w) {
      if (!x_.prepared) x_.forms.add(w.recipe());
      return x_.forms.has(w.recipe());
    });
    return served ? Status()
                  : invalid_argument("X was not prepared for such weights with these options");
  }

  Status lay_out(std::size_t threads) {
    thread_bytes_ = prepares() ? x_.forms.thread_bytes() : 0;
    for (std::size_t i = 0; i < count_; ++i)
      thread_bytes_ =
          (std::max)(thread_bytes_, round_up(projections_[i].thread_bytes(), cache_line));

    std::optional<std::size_t> end = pieces_at;
    const auto take = [&end](std::size_t count, std::size_t each) {
      const auto bytes = checked_mul(count, each);
      end = end && bytes ? checked_add(*end, *bytes) : std::nullopt;
      end = end && *end < PTRDIFF_MAX ? std::optional(round_up(*end, cache_line)) : std::nullopt;
      return end.value_or(0);
    };
    groups_at_ =
        take(routes_ ? (std::min)(routes_->experts, routes_->visits()) : 1, count_ * sizeof(Piece));
    records_at_ = take(routes_ ? routes_->words() : 0, sizeof(std::uint32_t));
    scratch_at_ = take(prepares() ? x_.rows.count : 0, x_.forms.stride());
    bytes_ = take(threads, thread_bytes_);
    return end ? Status() : invalid_argument("the workspace does not fit in memory");
  }

  bool prepares() const { return !x_.prepared && x_.forms.stride() != 0; }

  static Piece* pieces(std::byte* workspace) {
    return reinterpret_cast<Piece*>(workspace + pieces_at);
  }

  Groups groups(std::byte* workspace) const {
    return {*routes_, reinterpret_cast<std::uint32_t*>(workspace + groups_at_)};
  }

  TokenGroup group_of(std::byte* workspace, std::size_t expert) const {
    if (!routes_) return {0, x_.rows.count, nullptr, nullptr};
    const Groups sorted = groups(workspace);
    return {expert, sorted.count(expert), sorted.x_rows(expert), sorted.y_rows(expert)};
  }

  std::byte* scratch(std::byte* workspace, std::size_t thread) const {
    return workspace + scratch_at_ + thread * thread_bytes_;
  }

  Input x_;
  std::optional<Routes> routes_;
  std::array<CheckedProjection, max_projections> projections_;
  std::size_t count_ = 0;
  std::size_t groups_at_ = 0;
  std::size_t records_at_ = 0;
  std::size_t scratch_at_ = 0;
  std::size_t thread_bytes_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
