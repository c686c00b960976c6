// The scalar half of `lookup`, which every instruction set shares.
#pragma once

#include <array>
#include <cstddef>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/compiler.hpp"

namespace bitmill::detail {

/// The entry that each 32-bit lane's index number `which` names.
template <class Index, std::size_t Lanes, class Entry>
BITMILL_INLINE std::array<const Entry*, Lanes> entries_of(const Entry* table, const void* indices,
                                                          std::size_t which) {
  const auto* first = static_cast<const std::byte*>(indices) + which * sizeof(Index);
  std::array<const Entry*, Lanes> entries;
  BITMILL_UNROLL
  for (std::size_t lane = 0; lane < Lanes; ++lane)
    entries[lane] = table + read<Index>(first + 4 * lane);
  return entries;
}

}  // namespace bitmill::detail
