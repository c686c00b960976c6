#include "codecs.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

template Status dequantize<>(const WeightsView&, MatrixView<float>);
template Status quantize<>(MatrixView<const float>, Format, std::span<std::byte>,
                           const QuantizeOptions&);
template Status quantize<>(Context&, MatrixView<const float>, Format, std::span<std::byte>,
                           const QuantizeOptions&);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
