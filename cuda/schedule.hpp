// The launches of a job, in their order:
//
//     sort the visits                    only where experts are sorted
//     transform X, and gather it         only where the next weights need that
//     multiply                           once for each set of projections that can share a plan
//     finish                             only for the sums that had to be staged
//
// and its workspace:
//
//     | places | each row's expert | sorted X | transformed X | staged sums | each plan, in turn |
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "forced.hpp"
#include "job.hpp"
#include "staged.hpp"

namespace bitmill::detail::cu {

class Schedule {
 public:
  /// Whether a job with experts should try to run by visit, as experts.hpp describes it.
  static bool has_few_visits(const Routes& routes);

  /// `workspace` is aligned. It is not touched, and its size is checked only afterwards.
  Schedule(const Job& job, const Chooser& choose, std::uintptr_t workspace, bool sorts);

  Status make();

  /// From the aligned start.
  std::size_t workspace_bytes() const { return bytes_; }

  Status run(const Queue& queue) const;

 private:
  static constexpr std::size_t most_members = 2 * max_projections;  // with each gate apart

  /// A member that has no launch yet.
  struct Candidate {
    Member member;
    const JobProjection* unstaged;  ///< Null if the member writes to the workspace.
  };
  using Candidates = ShortList<const Candidate*, most_members>;

  /// How alike the members of one launch must be.
  enum class Sharing { mixable_formats, one_format, alone };

  struct Launch {
    gpu::Target target;
    gpu::Problem problem;
    gpu::Plan plan;
    std::span<const Member> members;
  };

  template <class T>
  T* take(std::size_t count);

  Status lay_out_input();
  bool can_finish(const JobProjection& p) const;
  Status stage(const JobProjection& p);
  Result<StagedSums> stage_matrix(const Slice& w);

  Status place_all(const Candidates& candidates, Sharing sharing);
  Status place(const Candidates& group);
  Launch launch_for(const Candidates& group, bool mixed) const;
  static bool serves(const Launch& launch, const Candidates& group, bool mixed);

  const Job& job_;
  const Chooser& choose_;
  std::uintptr_t workspace_;
  Carver carver_;
  std::size_t bytes_ = 0;

  bool sorts_;
  Router router_;
  unsigned group_ = 0;
  std::size_t rows_;               ///< Of the sums: one for each row of X, visit or sorted row.
  std::byte* gathered_ = nullptr;  ///< Null unless some kernel needs X sorted for it.
  float* transformed_ = nullptr;   ///< Null unless some weights have a transform.
  std::byte* plans_ = nullptr;

  ShortList<Candidate, most_members> staged_members_;
  ShortList<Staged, max_projections> staged_;
  ShortList<Member, most_members> members_;
  ShortList<Launch, most_members> launches_;
};

}  // namespace bitmill::detail::cu
