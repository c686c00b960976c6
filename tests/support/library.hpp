// The library, with its costly templates compiled once, in library.cpp.
#pragma once

#include <bitmill/bitmill.hpp>

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

extern template Status matmul(Context&, BatchView<const float>, const WeightsView&,
                              BatchView<float>, MatmulOptions);
extern template Status dequantize<>(const WeightsView&, MatrixView<float>);
extern template Status quantize<>(MatrixView<const float>, Format, std::span<std::byte>);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
