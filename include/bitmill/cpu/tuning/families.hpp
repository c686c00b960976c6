// The tuning of each family of CPUs, and how a CPU is told to belong to one. A record names only
// what differs from the defaults in tuning.hpp.
#pragma once

#include <algorithm>
#include <array>

#include "bitmill/cpu/platform/cpu_identity.hpp"
#include "bitmill/cpu/tuning/tuning.hpp"

namespace bitmill::detail {

inline constexpr Tuning generic_tuning{.name = "generic"};

/// The defaults were measured on it.
inline constexpr Tuning zen3_tuning{.name = "zen3"};

/// Zen 4 drops the prefetches for which it has no room, and each becomes a stall. It is up to a
/// fifth faster on two streams than on four.
inline constexpr Tuning zen4_tuning{
    .name = "zen4",
    .wide_streams = 2,
    .lookahead = {.early_in_bundle = 4096, .early_in_row = 2048},
};

/// Zen 5's memory is a fifth faster on one or two streams than on four or more, and it needs no
/// second prefetch of a line.
inline constexpr Tuning zen5_tuning{
    .name = "zen5",
    .rounded_nc = 256,
    .float_nc = 1024,
    .wide_streams = 2,
    .rows_in_order = true,
    .streaming = {.wide_in_place = 8, .wide_packed = 16},
    .lookahead = {.bundle = 2048},
    .ternary = {.of_two = 0.75, .wide = zen5_costs},
};

/// Intel's first cores with AVX-512, whose L1 of 32 KiB has room for four streams.
inline constexpr Tuning skylake_tuning{.name = "skylake"};

/// Intel's later ones, with 48 KiB. Measured on Ice Lake-SP, whose memory is the faster the more
/// streams it serves. It loads one vector a cycle and multiplies two, so panels pay early.
inline constexpr Tuning icelake_tuning{
    .name = "icelake",
    .wide_streams = 8,
    .streaming = {.wide_in_place = 8, .wide_packed = 8},
    .ternary = {.of_two = 0.75},
};

inline constexpr std::array tunings{generic_tuning, zen3_tuning,    zen4_tuning,
                                    zen5_tuning,    skylake_tuning, icelake_tuning};

constexpr Tuning tuning_for(const CpuIdentity& cpu) {
  constexpr unsigned zen3_and_4 = 0x19, zen5 = 0x1A;
  Tuning tuning = generic_tuning;
  if (cpu.vendor == Vendor::amd && cpu.family >= zen3_and_4)
    tuning = cpu.has_avx512 ? zen4_tuning : zen3_tuning;
  if (cpu.vendor == Vendor::amd && cpu.family >= zen5 && cpu.has_avx512) tuning = zen5_tuning;
  if (cpu.vendor == Vendor::intel && cpu.has_avx512)
    tuning = cpu.has_vbmi ? icelake_tuning : skylake_tuning;

  // The records assume an L2 of 512 KiB or more, which they share with the sums and with W.
  constexpr std::size_t least_l2_bytes = 128 * 1024;
  if (cpu.l2_bytes >= least_l2_bytes)
    tuning.x_block_bytes = (std::min)(tuning.x_block_bytes, cpu.l2_bytes / 8 * 3);
  return tuning;
}

inline const Tuning& host_tuning() {
  static const Tuning tuning = tuning_for(read_cpu_identity());
  return tuning;
}

}  // namespace bitmill::detail
