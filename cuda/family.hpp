// What each family of kernels gives the front door. Its plans are made in include/bitmill/gpu/.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <utility>

#include "bitmill/core/rows.hpp"
#include "bitmill/gpu/plan.hpp"
#include "finish.hpp"
#include "runtime.hpp"

namespace bitmill {
class TernaryWeights;
}  // namespace bitmill

namespace bitmill::detail::cu {

class Resident;

/// Some rows and columns of a Resident, starting where its family can.
struct Slice {
  const Resident* whole = nullptr;
  std::size_t first_row = 0;
  std::size_t first_col = 0;
  gpu::WeightTraits traits = {};
};

/// One of the products that share a launch.
struct Member {
  Slice w;
  Slice gate = {};  ///< Of no Resident, unless the gate is a matrix of its own.
  ExpertRows experts = {};
  Finish finish;

  bool paired() const { return gate.whole != nullptr; }
};

/// What a plan is to run, checked. None of its sizes is 0. Unless `finishes(plan)`, there is one
/// member, whose Finish is plain.
struct Product {
  Queue queue;
  gpu::Target target;
  gpu::Problem problem;  ///< Its N is that of all members together.
  gpu::Plan plan;
  Input x;
  Router router;
  std::size_t visits;  ///< 0 without experts.
  std::span<const Member> members;
  std::byte* workspace;  ///< Aligned to `workspace_alignment`.

  const Output& y() const { return members[0].finish.y; }
  ExpertTiles expert_tiles() const { return {router.row_experts, members[0].experts}; }

  /// The plan's grid, once for each visit unless they are sorted.
  LaunchShape shape() const {
    gpu::Grid grid = plan.grid;
    if (problem.demands.one_launch) grid.z = static_cast<unsigned>(visits);
    return {grid, plan.threads, plan.shared_bytes};
  }
};

/// Which row of W each row of an output gets.
struct Picks {
  const std::int32_t* ids;  ///< Null for all the rows, in order.
  std::size_t rows;         ///< Of W.

  /// -1 for an id that W lacks.
  BITMILL_DEVICE int operator[](std::size_t index) const {
    if (ids == nullptr) return static_cast<int>(index);
    const auto id = ptx::load<std::int32_t>(ids + index);
    return static_cast<unsigned>(id) < rows ? id : -1;
  }
};

/// Weights on a device, in the layout of their family. A DeviceMemory holds their bytes.
class Resident {
 public:
  virtual ~Resident() = default;
  /// Every kernel that the two below may launch.
  virtual void load(KernelLoader& loader, const gpu::Target& target) const = 0;
  /// All the members are of this one's family.
  virtual Status multiply(const Product& product) const = 0;
  /// Writes the values of some rows of a slice of this one.
  virtual Status gather(const Queue& queue, const Slice& w, const Picks& picks,
                        const Output& out) const = 0;

  gpu::WeightTraits traits;
  InputTransform transform;  ///< Its columns are in device memory.
};

/// A new T with these traits, or the failure to allocate it.
template <class T, class... Arguments>
Result<std::unique_ptr<Resident>> make_resident(const gpu::WeightTraits& traits,
                                                Arguments&&... arguments) {
  std::unique_ptr<Resident> made(new (std::nothrow) T(std::forward<Arguments>(arguments)...));
  if (!made) return error(StatusCode::resource_exhausted, "the host is out of memory");
  made->traits = traits;
  return Result(std::move(made));
}

// The weights have been checked, `rows` are their checked rows, and neither N nor K is 0. They
// take the same memory whether or not it `holds_data()`.
Result<std::unique_ptr<Resident>> upload_dense(const WeightsView& w, const InputRows& rows,
                                               DeviceMemory& memory);
Result<std::unique_ptr<Resident>> upload_blocks(const WeightsView& w, const InputRows& rows,
                                                DeviceMemory& memory);
Result<std::unique_ptr<Resident>> upload_ternary(const TernaryWeights& w, DeviceMemory& memory);

}  // namespace bitmill::detail::cu
