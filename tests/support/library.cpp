#include "support/library.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

template Status matmul(Context&, BatchView<const float>, const WeightsView&, BatchView<float>,
                       MatmulOptions);
template Status matmul(Context&, BatchView<const float>, const PackedWeights&, BatchView<float>,
                       MatmulOptions);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
