#pragma once

#include <algorithm>
#include <array>

#include "bitmill/formats/format_set.hpp"

namespace bitmill::detail::cu::blocks {

template <Format F>
inline constexpr bool has_block_kernels = layout_of<F>.codes !=
                                          Codes::floats&& contains(built_formats, F);

/// One format with each kind of layout. The kit for a card holds only these for a second SM.
constexpr bool is_sampled(Format format) {
  constexpr std::array sample = {Format::Q4_0,   Format::Q4_K, Format::Q6_K,
                                 Format::IQ2_XS, Format::Q2_0, Format::NVFP4};
  return std::find(sample.begin(), sample.end(), format) != sample.end();
}

}  // namespace bitmill::detail::cu::blocks
