// The computer that the harness pretends to be. Tests change it between calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bitmill/gpu/target.hpp"

namespace bitmill::harness {

struct Card {
  gpu::DeviceInfo info;
  int code;  ///< The architecture of the kernels that it loads, or 0 if there are none for it.
  std::size_t free_bytes = std::size_t{1} << 32;
  bool wgmma = false;  ///< Whether those kernels are for sm_90a.
};

/// Choices that hardware is free to make. Each hides bugs that its opposite shows.
struct Schedule {
  bool late_copies = false;  ///< Copies and wgmma happen when they are waited for, and not at once.
  bool backwards = false;    ///< The order of blocks, of warps and of lanes.
};

struct Machine {
  int driver_version = 13000;  ///< 0 for none.
  std::vector<Card> cards;
  Schedule schedule = {};
  bool launches_fail = false;
};

Machine& machine();

/// A machine with one card that has native code, on which device 0 is current.
void install(gpu::Sm sm, std::size_t multiprocessors);

/// What fresh device and shared memory is filled with: a NaN in every float type.
inline constexpr std::byte poison{0xFF};

}  // namespace bitmill::harness
