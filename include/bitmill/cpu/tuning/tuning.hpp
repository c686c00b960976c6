// Everything that is tuned for a CPU, as one record. No value in it changes the bits of a result,
// except that `f32` products with TernaryWeights round as the kernel that the costs pick does.
//
// MC tokens by NC rows of W are the block of Y that a thread works on, and it passes over them once
// for each KC columns. KC itself is the kernel's: as many columns as its panel holds.
#pragma once

#include <cstddef>
#include <string_view>

#include "bitmill/cpu/tuning/ternary_costs.hpp"

namespace bitmill::detail {

/// Up to so many tokens, all of X stays in cache and W is streamed past it once, front to back.
struct StreamingLimits {
  std::size_t floats = 16;
  std::size_t rounded = 8;
  /// With has_wide_dots(), the fused kernels stay ahead for longer.
  std::size_t wide_in_place = 16;
  std::size_t wide_packed = 24;
};

/// How many bytes ahead of their reads the kernels prefetch while W is streamed.
struct Lookahead {
  std::size_t row = 320;     ///< About what a row's stream consumes while memory answers.
  std::size_t bundle = 640;  ///< Beyond the kernel's turn at a bundle.
  std::size_t cells = 2048;  ///< In each stream of ternary cells.

  /// If not 0, 16-lane kernels ask for each line twice, the first time for L2 and from so much
  /// further away. That helps a core that drops prefetches, but upsets Intel's own prefetcher.
  std::size_t early_in_bundle = 0;
  std::size_t early_in_row = 0;  ///< The same for float formats.
};

struct TernaryTuning {
  std::size_t fused_kc = 32768;  ///< The columns of a pass that has no panel to fit.
  std::size_t list_nc = 2048;
  std::size_t table_nc = 4096;  ///< The rows that share a table. Their sums must fit in L2.
  double of_two = 1;  ///< What TritKernel::of_two takes, as a share of the cost of `bytes`.
  TernaryCosts narrow = narrow_costs;
  TernaryCosts wide = wide_costs;  ///< For AVX-512.
};

struct Tuning {
  std::string_view name;

  /// MC x KC of X, which should stay in L2 while the panels of NC rows pass through L1.
  std::size_t x_block_bytes = 192 * 1024;
  std::size_t max_mc = 512;
  std::size_t rounded_nc = 128;
  std::size_t float_nc = 512;
  std::size_t streaming_kc = 512;  ///< More columns would prefetch more than L1 has room for.

  /// The bundles that a fused kernel with AVX-512 reads in turn: 1 to most_bundle_streams.
  std::size_t wide_streams = 4;

  /// Whether fused kernels with AVX-512 take neighbouring rows, and prefetch the next ones as a
  /// single stream. Otherwise each lane follows a stream of its own.
  bool rows_in_order = false;

  StreamingLimits streaming{};
  Lookahead lookahead{};
  TernaryTuning ternary{};
};

}  // namespace bitmill::detail
