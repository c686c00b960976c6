// One format of each family: the only ones with kernels under BITMILL_FAMILY_TESTS.
#pragma once

#include <array>

#include "bitmill/core/format.hpp"

namespace bitmill::detail {

/// Between them they use every vector operation, branch of the microkernels and loop around them.
inline constexpr std::array family_formats{
    Format::F16,  Format::Q4_0,  Format::Q5_1,   Format::Q8_0,  Format::Q3_K,
    Format::Q4_K, Format::Q6_K,  Format::IQ2_XS, Format::IQ3_S, Format::TQ1_0,
    Format::I2_S, Format::MXFP4, Format::NVFP4};

}  // namespace bitmill::detail
