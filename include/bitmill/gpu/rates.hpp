// How long the parts of a product take, for the planners that weigh one launch against another.
// Times are microseconds. The figures are estimates for an H100, from NVIDIA's data sheet and from
// counts of instructions; only their ratios decide anything.
#pragma once

#include <cstddef>

#include "bitmill/gpu/plan.hpp"

namespace bitmill::detail::gpu_rates {

inline constexpr double cycles = 1750;           ///< In a microsecond.
inline constexpr double memory_bytes = 2.9e6;    ///< That the card reads in one.
inline constexpr double fetched_bytes = 60'000;  ///< That one multiprocessor gets from L2 in one.
inline constexpr double memory_latency = 0.9;
inline constexpr double dependent_launch = 1.5;

/// The second pass of a split K: the partial sums go to L2 and come back.
constexpr double adding(const gpu::Problem& problem, unsigned splits) {
  if (splits == 1) return 0;
  return dependent_launch +
         2e-6 * splits * static_cast<double>(problem.m) * static_cast<double>(problem.w.n);
}

}  // namespace bitmill::detail::gpu_rates
