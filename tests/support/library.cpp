#include "support/library.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

template Status matmul(Context&, BatchView<const float>, const WeightsView&, BatchView<float>,
                       MatmulOptions);
template Status dequantize<>(const WeightsView&, MatrixView<float>);
template Status quantize<>(MatrixView<const float>, Format, std::span<std::byte>);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
