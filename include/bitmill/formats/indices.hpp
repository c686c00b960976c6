// The scalar half of `lookup`, which every instruction set shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/compiler.hpp"

namespace bitmill::detail {

/// A lane's index number `n`, from vectors of `Lanes` words. Two neighbours share one load, because
/// lookups are bound by their loads.
template <class Index, std::size_t Lanes>
BITMILL_INLINE std::size_t index_at(const void* vectors, std::size_t lane, std::size_t n) {
  using Pair = std::conditional_t<sizeof(Index) == 1, std::uint16_t, std::uint32_t>;
  const std::size_t byte = n / 2 * sizeof(Pair);
  const std::size_t pair =
      read<Pair>(skip_bytes(vectors, 4 * (byte / 4 * Lanes + lane) + byte % 4));
  return n % 2 == 0 ? static_cast<Index>(pair) : pair >> (8 * sizeof(Index));
}

}  // namespace bitmill::detail
