// What a plan may count on: a device, as far as the code that was compiled for it reaches.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>

#include "bitmill/gpu/sm.hpp"

namespace bitmill {
namespace gpu {

/// A card, as its driver describes it.
struct DeviceInfo {
  int capability = 0;  ///< 90 for SM 9.0.
  std::size_t multiprocessors = 0;
  std::size_t shared_bytes = 0;  ///< The most that a block may ask for.
};

/// The architectures that the kernels were compiled for.
struct Build {
  std::span<const Sm> machine_code = {};
  std::span<const Sm> ptx = {};
  bool cutlass = false;  ///< Whether the code for `sm90a` has CUTLASS's dense kernels.
};

struct Target {
  Sm sm = Sm::sm75;  ///< Of the code that runs, which may be older than the device.
  std::size_t multiprocessors = 1;
  std::size_t shared_bytes = 0;
  bool native_bit_mma = false;
  bool cutlass = false;
  bool wgmma = false;
  bool overlaps_launches = false;  ///< A kernel may start while the one before it finishes.
};

/// Chooses as the driver does: the newest machine code that the device runs, or else the newest PTX
/// that can be compiled for it. Nothing if there is neither.
constexpr std::optional<Target> target_for(const DeviceInfo& device, const Build& build) {
  const auto newest = [&](std::span<const Sm> list, bool same_major) {
    std::optional<Sm> best;
    for (const Sm sm : list) {
      const int capability = facts(sm).capability;
      const bool runs = capability <= device.capability &&
                        (!same_major || capability / 10 == device.capability / 10) &&
                        (!facts(sm).wgmma() || capability == device.capability);
      if (runs && (!best || sm > *best)) best = sm;
    }
    return best;
  };
  auto code = newest(build.machine_code, true);
  if (!code) code = newest(build.ptx, false);
  if (!code) return std::nullopt;

  // The table holds a device that overstates its shared memory to what its SM is known to have.
  const SmFacts& hardware = facts(*nearest_sm(device.capability));
  return Target{facts(*code).sm,
                std::clamp<std::size_t>(device.multiprocessors, 1, 65'536),
                (std::min)(device.shared_bytes, hardware.shared_bytes),
                facts(*code).native_bit_mma() && hardware.native_bit_mma(),
                facts(*code).wgmma() && build.cutlass,
                facts(*code).wgmma(),
                facts(*code).capability >= 90};
}

}  // namespace gpu

namespace detail {

/// A target that makes `real` follow the plans of another SM. Nothing if its code cannot.
constexpr std::optional<gpu::Target> posing_as(const gpu::Target& real, gpu::Sm sm) {
  const gpu::SmFacts& other = facts(sm);
  if (other.float_mma() && !facts(real.sm).float_mma()) return std::nullopt;
  return gpu::Target{other.sm,
                     real.multiprocessors,
                     (std::min)(real.shared_bytes, other.shared_bytes),
                     real.native_bit_mma && other.native_bit_mma(),
                     real.cutlass && other.wgmma(),
                     real.wgmma && other.wgmma(),
                     real.overlaps_launches && other.capability >= 90};
}

}  // namespace detail
}  // namespace bitmill
