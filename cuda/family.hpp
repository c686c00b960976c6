// What each family of kernels gives the front door. Its plans are made in include/bitmill/gpu/.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <utility>

#include "bitmill/core/rows.hpp"
#include "bitmill/gpu/plan.hpp"
#include "matrices.hpp"
#include "runtime.hpp"

namespace bitmill {
class TernaryWeights;
}  // namespace bitmill

namespace bitmill::detail::cu {

/// A product that has been checked and planned. None of its sizes is 0.
struct Product {
  Queue queue;
  gpu::Target target;
  gpu::Problem problem;
  gpu::Plan plan;
  Input x;
  Output y;
  std::byte* workspace;  ///< Aligned to `workspace_alignment`.
};

/// Weights on a device, in the layout of their family. A DeviceMemory owns their bytes.
class Resident {
 public:
  virtual ~Resident() = default;
  /// Every kernel that the two below may launch.
  virtual void load(KernelLoader& loader, const gpu::Target& target) const = 0;
  virtual Status multiply(const Product& product) const = 0;
  virtual Status dequantize(const Queue& queue, const Output& out) const = 0;

  gpu::WeightTraits traits;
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

// The weights have been checked, `rows` are their checked rows, and neither N nor K is 0.
Result<std::unique_ptr<Resident>> upload_dense(const WeightsView& w, const InputRows& rows,
                                               DeviceMemory& memory);
Result<std::unique_ptr<Resident>> upload_blocks(const WeightsView& w, const InputRows& rows,
                                                DeviceMemory& memory);
Result<std::unique_ptr<Resident>> upload_ternary(const TernaryWeights& w, DeviceMemory& memory);

}  // namespace bitmill::detail::cu
