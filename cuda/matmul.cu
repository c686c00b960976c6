// The products of <bitmill/cuda.hpp>.
#include <algorithm>
#include <bitmill/gpu/dispatch.hpp>

#include "schedule.hpp"
#include "transform.hpp"

namespace bitmill {
namespace detail::cu {
namespace {

gpu::Plan dispatched(const gpu::Target& target, const gpu::Problem& problem) {
  return gpu::dispatch(target, problem);
}

Status check_workspace(std::span<std::byte> given, std::size_t used, const Job& job) {
  if (used == 0) return {};
  const std::size_t needed = used + workspace_alignment - 1;
  if (given.size() < needed) {
    return invalid_argument("this product needs a workspace of ", needed, " bytes, got ",
                            given.size());
  }
  if (given.data() == nullptr) return invalid_argument("the workspace is null");
  const char* const other = job.user_of({given.data(), 1, needed, needed});
  return other ? invalid_argument("the workspace overlaps ", other) : Status();
}

Status run_job(const cuda::Execution& on, const Request& request, const Chooser& choose) {
  Job job;
  if (Status status = job.check(request); !status.ok()) return status;
  if (std::ranges::all_of(job.projections,
                          [](const JobProjection& p) { return p.shape.y.empty(); }))
    return {};

  const std::uintptr_t start =
      round_up(reinterpret_cast<std::uintptr_t>(on.workspace.data()), workspace_alignment);
  std::optional<Schedule> schedule;
  const bool by_visit = job.routes && Schedule::has_few_visits(*job.routes) &&
                        schedule.emplace(job, choose, start, false).make().ok();
  Status status =
      by_visit ? Status() : schedule.emplace(job, choose, start, job.routes.has_value()).make();
  if (status.ok()) status = check_workspace(on.workspace, schedule->workspace_bytes(), job);
  if (!status.ok()) return status;
  const DeviceScope scope(job.device().ordinal());
  return scope.status().ok() ? schedule->run(queue_of(job.device(), on.stream)) : scope.status();
}

}  // namespace

gpu::WeightTraits traits_of(const cuda::Weights& w) { return checked_weights(w)->slice.traits; }

Status run_plain(const cuda::Execution& on, const cuda::AnyInput& x,
                 const cuda::Projection& projection, const MatmulOptions& options) {
  return run_job(on, {x, {&projection, 1}, nullptr, options, true}, dispatched);
}

Status run_by(const Chooser& choose, const cuda::Execution& on, const cuda::AnyInput& x,
              const Routing* routing, std::span<const cuda::Projection> projections,
              const MatmulOptions& options) {
  return run_job(on, {x, projections, routing, options}, choose);
}

}  // namespace detail::cu

namespace cuda {

using namespace detail;
using namespace detail::cu;

Result<gpu::Plan> plan(const Weights& w, std::size_t m, gpu::Element x, MatmulOptions options) {
  const auto checked = checked_weights(w);
  if (!checked.ok()) return checked.status();
  const gpu::Target& target = checked->device->target();
  const bool transforms = checked->slice.traits.transform != 0;
  const gpu::Problem problem{checked->slice.traits, m, transforms ? Element::f32 : x, options};
  gpu::Plan planned = gpu::dispatch(target, problem);
  if (!planned.ok()) return refusal_of(planned, target, problem);
  if (transforms && m != 0)
    planned.workspace_bytes +=
        m * transformed_pitch(w.cols()) * sizeof(float) + workspace_alignment;
  return planned;
}

Status matmul(const Execution& on, const AnyInput& x, ListOf<Projection> projections,
              MatmulOptions options) {
  return run_by(dispatched, on, x, nullptr, projections, options);
}

Status matmul_experts(const Execution& on, const AnyInput& x, const Routing& routing,
                      ListOf<Projection> projections, MatmulOptions options) {
  return run_by(dispatched, on, x, &routing, projections, options);
}

}  // namespace cuda
}  // namespace bitmill
