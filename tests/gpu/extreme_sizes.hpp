// Sizes of products that every planner must be able to launch.
#pragma once

#include <array>
#include <cstddef>

#include "bitmill/core/views.hpp"

namespace bitmill::support {

/// M, N and K: each at its limit, and then some of real models.
inline constexpr std::array<std::array<std::size_t, 3>, 7> extreme_sizes{{{1, 1, 256},
                                                                          {1, max_rows, 256},
                                                                          {max_rows, 1, 256},
                                                                          {2, 3, max_cols},
                                                                          {3, 4096, 14336},
                                                                          {17, 151669, 2048},
                                                                          {300, 1000, 8192}}};

}  // namespace bitmill::support
