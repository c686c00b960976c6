// What the host can do at best, as passes to time in turn with the products.
#pragma once

#include "bitmill/cpu/isa.hpp"
#include "workload.hpp"

namespace bitmill::bench {

struct Limit {
  Pass pass;
  double amount;  ///< Of bytes or operations in a pass.
};

/// Every thread reads 4 or 16 streams, with or without prefetching.
Limit memory_limit();

/// The instruction set's 8-bit products and their sums, with nothing else in the loop.
Limit integer_limit(Isa isa);

/// The same for fused multiply-adds of floats.
Limit float_limit(Isa isa);

}  // namespace bitmill::bench
