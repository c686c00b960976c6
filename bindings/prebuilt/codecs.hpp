// dequantize and quantize, compiled once, in codecs.cpp. It brings none of the CPU's kernels.
#pragma once

#include "bitmill/cpu/quantize.hpp"
#include "bitmill/formats/dequantize.hpp"
#include "bitmill/formats/quantize.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

extern template Status dequantize<>(const WeightsView&, MatrixView<float>);
extern template Status quantize<>(MatrixView<const float>, Format, std::span<std::byte>,
                                  const QuantizeOptions&);
extern template Status quantize<>(Context&, MatrixView<const float>, Format, std::span<std::byte>,
                                  const QuantizeOptions&);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
