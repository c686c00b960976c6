#pragma once

#include <cstddef>

namespace bitmill::detail {

/// Packed and ternary weights keep their rows in bundles of so many, one for each lane of the
/// widest vector.
inline constexpr std::size_t bundle_rows = 16;

}  // namespace bitmill::detail
