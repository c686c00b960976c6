#pragma once

#include <algorithm>
#include <array>

#include "bitmill/core/format.hpp"

namespace bitmill::detail::cu::blocks {

/// One format with each kind of layout. A quick check compiles only these for every SM.
constexpr bool is_sampled(Format format) {
  constexpr std::array sample = {Format::Q4_0,   Format::Q4_K, Format::Q6_K,
                                 Format::IQ2_XS, Format::Q2_0, Format::NVFP4};
  return std::find(sample.begin(), sample.end(), format) != sample.end();
}

}  // namespace bitmill::detail::cu::blocks
