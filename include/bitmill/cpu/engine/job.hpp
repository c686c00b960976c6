// Several projections of one X, checked once and laid out in one workspace. Whose threads run it is
// for matmul.hpp and task.hpp to say.
//
//   workspace | State | pieces | groups | a record for each token | each thread's scratch |
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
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
        return in_projection(count_, status);
    }
    for (std::size_t i = 0; i < count_; ++i) {
      if (const char* other = user_of(projections_[i].y(), i))
        return invalid_argument("projection ", i, ": Y overlaps ", other);
    }
    return lay_out(threads);
  }

  std::size_t workspace_bytes() const { return bytes_; }

  /// The same for jobs made from the same arguments, and most likely not for jobs on other memory
  /// or of another shape.
  std::uint64_t fingerprint() const {
    std::uint64_t hash = 0;
    const auto mix = [&hash](std::uint64_t word) {
      hash = (std::rotl(hash, 29) ^ word) * 0x9E3779B97F4A7C15;  // 2^64 over the golden ratio
    };
    const auto mix_address = [&](const void* at) { mix(reinterpret_cast<std::uintptr_t>(at)); };
    for (const std::size_t size : {bytes_, x_.rows.count, x_.forms.cols()}) mix(size);
    mix_address(prepared_ ? static_cast<const void*>(prepared_) : x_.rows.data);
    if (routes_) mix_address(routes_->ids.data);
    for (std::size_t i = 0; i < count_; ++i) {
      mix_address(projections_[i].y().data);
      projections_[i].all_factors([&](const Factor& w) {
        mix_address(w.address());
        mix(w.rows());
        return true;
      });
    }
    return hash;
  }

  /// PreparedActivations may have been filled again since `init`. This says whether they still fit.
  Status check_refill() const {
    if (!prepared_) return {};
    if (Status status = check_prepared(prepared_, x_.isa); !status.ok()) return status;
    if (prepared_->rows.count != x_.rows.count || prepared_->forms.cols() != x_.forms.cols()) {
      return invalid_argument("the task was made for X of ", x_.rows.count, " x ", x_.forms.cols(),
                              ", but the PreparedActivations now hold ", prepared_->rows.count,
                              " x ", prepared_->forms.cols());
    }
    for (std::size_t i = 0; i < count_; ++i) {
      if (Status status = check_forms(projections_[i]); !status.ok())
        return in_projection(i, status);
    }
    return {};
  }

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
    for (std::size_t index = 0; index < (routes_ ? routes_->groups() : 1); ++index) {
      const TokenGroup group = group_of(workspace, index);
      for (std::size_t i = 0; group.m != 0 && i < count_; ++i) {
        const Range items{state.items, state.items + projections_[i].items(group)};
        new (pieces(workspace) + state.pieces++) Piece{items, i, index};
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
    const Input& x = input();
    const Piece* piece =
        std::partition_point(pieces(workspace), pieces(workspace) + state(workspace).pieces,
                             [&](const Piece& p) { return p.items.end <= items.begin; });
    for (; items.begin < items.end; items.begin = (piece++)->items.end) {
      if (piece->items.size() == 0) continue;
      const std::size_t first = piece->items.begin;
      projections_[piece->projection].compute(
          group_of(workspace, piece->group),
          {items.begin - first, (std::min)(items.end, piece->items.end) - first}, x.forms, x.rows,
          x.prepared ? x.records : workspace + records_at_, scratch(workspace, thread));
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

  static Status in_projection(std::size_t index, const Status& failure) {
    return error(failure.code(), "projection ", index, ": ", failure.message());
  }

  static Status check_prepared(const Input* x, Isa isa) {
    if (!x || !x->prepared) return invalid_argument("the PreparedActivations hold nothing");
    if (x->isa == isa) return {};
    return invalid_argument("X was prepared for ", name(x->isa), " but the product runs on ",
                            name(isa));
  }

  Status check_forms(const CheckedProjection& projection) const {
    if (projection.all_factors([&](const Factor& w) { return input().forms.has(w.recipe()); }))
      return {};
    return invalid_argument("X was not prepared for such weights with these options");
  }

  /// X as it is now.
  const Input& input() const { return prepared_ ? *prepared_ : x_; }

  Status take_input(const AnyInput& x, const Routing* routing, Isa isa) {
    if (const auto& held = ViewAccess::prepared(x)) {
      prepared_ = *held ? &(*held)->input : nullptr;
      if (Status status = check_prepared(prepared_, isa); !status.ok()) return status;
      x_ = *prepared_;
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
    if (x_.prepared) return check_forms(*checked);
    checked->all_factors([&](const Factor& w) {
      x_.forms.add(w.recipe());
      return true;
    });
    return {};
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
    groups_at_ = take(routes_ ? (std::min)(routes_->groups(), routes_->visits()) : 1,
                      count_ * sizeof(Piece));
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

  TokenGroup group_of(std::byte* workspace, std::size_t index) const {
    if (!routes_) return {0, x_.rows.count, nullptr, nullptr};
    const Groups sorted = groups(workspace);
    return {index, sorted.count(index), sorted.x_rows(index), sorted.y_rows(index),
            index == routes_->experts};
  }

  std::byte* scratch(std::byte* workspace, std::size_t thread) const {
    return workspace + scratch_at_ + thread * thread_bytes_;
  }

  Input x_;  ///< As `init` found it.
  const Input* prepared_ = nullptr;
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
