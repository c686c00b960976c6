// One size of workspace for every M up to a maximum.
#include <algorithm>
#include <bitmill/gpu/workspace_bound.hpp>

#include "staging.hpp"
#include "transform.hpp"

namespace bitmill {
namespace detail::cu {
namespace {

/// What any schedule of some projections takes, as schedule.hpp draws it.
class WorkspaceBound {
 public:
  /// `routing` is null where there are no experts.
  WorkspaceBound(const Routing* routing, const MatmulOptions& options)
      : routed_(routing != nullptr), experts_(routing ? routing->experts : 1), options_(options) {}

  Status add(const cuda::Projection& given) {
    Matrices& p = projections_.add();
    Status status = p.check(given, projections_[0].w, options_);
    Epilogue epilogue;
    if (status.ok()) status = check_epilogue(given, p.w.slice.traits.n, epilogue);
    if (!status.ok()) return status;

    const gpu::WeightTraits& w = p.w.slice.traits;
    const bool plain =
        epilogue.changes_nothing() && !given.accumulate &&
        (ViewAccess::view(given.y).element == Element::f32 || w.kind == gpu::WeightKind::ternary);
    const bool finished =
        w.n == 0 || w.k == 0 || (uses_halves(w, options_) && pairs_up(p, given.gate_rows, w.n));
    const bool staged = routed_ || !(plain || finished);
    add_matrix(w, staged);
    if (p.gate) add_matrix(p.gate->slice.traits, staged);
    return {};
  }

  /// For up to so many rows of X, or visits.
  Result<std::size_t> bytes(std::size_t m) const {
    if (projections_.size() == 0 || m == 0) return std::size_t{0};
    const std::size_t rows =
        routed_ ? m + std::min(experts_, m) * (group_for(m, experts_, any_dense_) - 1) : m;
    if (Status status = check_area(rows, all_rows_ + k_); !status.ok()) return status;

    std::size_t plans = 0;
    for (gpu::WeightTraits w : matrices_) {
      for (const std::size_t n : {w.n, all_rows_}) {  // alone, and sharing a launch
        w.n = n;
        plans = std::max(plans, workspace_bound(projections_[0].w.device->target(),
                                                {w, rows, Element::f32, options_}));
      }
    }
    const std::size_t sorting = routed_
                                    ? (m + rows) * sizeof(unsigned) +
                                          (gathers_ ? rows * gathered_pitch(k_, Element::f32) : 0)
                                    : 0;
    const std::size_t transformed = transforms_ ? m * transformed_pitch(k_) * sizeof(float) : 0;
    const std::size_t gaps = (5 + matrices_.size()) * workspace_alignment;
    return sorting + transformed + rows * staged_floats_ * sizeof(float) + plans + gaps;
  }

 private:
  void add_matrix(gpu::WeightTraits w, bool staged) {
    const ExpertWindow window(w, experts_);
    w.n = window.width;
    matrices_.add(w);
    all_rows_ += round_up(window.width, band_height(w.kind));
    if (staged) staged_floats_ += window.stride();
    k_ = std::max(k_, w.k);
    any_dense_ |= w.kind == gpu::WeightKind::dense;
    gathers_ |= !uses_halves(w, options_);
    transforms_ |= w.transform != 0;
  }

  bool routed_;
  std::size_t experts_;
  MatmulOptions options_;
  ShortList<Matrices, max_projections> projections_;
  ShortList<gpu::WeightTraits, 2 * max_projections> matrices_;
  std::size_t all_rows_ = 0;
  std::size_t staged_floats_ = 0;
  std::size_t k_ = 0;
  bool any_dense_ = false;
  bool gathers_ = false;
  bool transforms_ = false;
};

Result<std::size_t> bound_workspace(std::size_t m, const Routing* routing,
                                    std::span<const cuda::Projection> projections,
                                    const MatmulOptions& options) {
  if (m > max_rows) return invalid_argument("M, and the ids, may be at most ", max_rows);
  if (Status status = check_count(projections); !status.ok()) return status;
  WorkspaceBound bound(routing, options);
  for (std::size_t i = 0; i < projections.size(); ++i) {
    if (Status status = bound.add(projections[i]); !status.ok()) return in_projection(i, status);
  }
  return bound.bytes(m);
}

}  // namespace
}  // namespace detail::cu

namespace cuda {

using namespace detail;
using namespace detail::cu;

Result<std::size_t> workspace_bytes(std::size_t max_m, ListOf<Projection> projections,
                                    MatmulOptions options) {
  return bound_workspace(max_m, nullptr, projections, options);
}

Result<std::size_t> workspace_bytes(std::size_t max_tokens, const Routing& routing,
                                    ListOf<Projection> projections, MatmulOptions options) {
  if (Status status = check_experts(routing.experts); !status.ok()) return status;
  return bound_workspace(checked_mul(max_tokens, routing.ids.cols).value_or(SIZE_MAX), &routing,
                         projections, options);
}

}  // namespace cuda
}  // namespace bitmill
