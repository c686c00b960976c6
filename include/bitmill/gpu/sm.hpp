// What each generation of NVIDIA's streaming multiprocessors offers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

namespace bitmill::gpu {

/// In ascending order. `sm90a` is SM 90 with the instructions that no other SM has.
enum class Sm { sm75, sm80, sm86, sm87, sm89, sm90, sm90a, sm100, sm103, sm110, sm120, sm121 };

struct SmFacts {
  Sm sm;
  std::string_view name;
  int capability;            ///< Ten times the major version, plus the minor.
  std::size_t shared_bytes;  ///< The most that a block may ask for.

  /// BF16 and TF32 tensor cores, and asynchronous copies.
  constexpr bool float_mma() const { return capability >= 80; }
  /// The 1-bit mma with AND. Later SMs accept it, but emulate it slowly.
  constexpr bool native_bit_mma() const { return capability >= 80 && capability <= 90; }
  constexpr bool wgmma() const { return sm == Sm::sm90a; }
};

/// It grows with new SMs.
inline constexpr std::array<SmFacts, 12> sm_table{{
    {Sm::sm75, "sm75", 75, 65'536},
    {Sm::sm80, "sm80", 80, 166'912},
    {Sm::sm86, "sm86", 86, 101'376},
    {Sm::sm87, "sm87", 87, 166'912},
    {Sm::sm89, "sm89", 89, 101'376},
    {Sm::sm90, "sm90", 90, 232'448},
    {Sm::sm90a, "sm90a", 90, 232'448},
    {Sm::sm100, "sm100", 100, 232'448},
    {Sm::sm103, "sm103", 103, 232'448},
    {Sm::sm110, "sm110", 110, 232'448},
    {Sm::sm120, "sm120", 120, 101'376},
    {Sm::sm121, "sm121", 121, 101'376},
}};

/// A value beyond the enumerators counts as the nearest of them.
constexpr const SmFacts& facts(Sm sm) {
  return sm_table[static_cast<std::size_t>(std::clamp(sm, Sm::sm75, sm_table.back().sm))];
}

constexpr std::string_view name(Sm sm) { return facts(sm).name; }

/// The newest SM that is not newer than `capability`, and never `sm90a`. Nothing below SM 75.
constexpr std::optional<Sm> nearest_sm(int capability) {
  std::optional<Sm> nearest;
  for (const SmFacts& row : sm_table) {
    if (row.capability <= capability && !row.wgmma()) nearest = row.sm;
  }
  return nearest;
}

}  // namespace bitmill::gpu
