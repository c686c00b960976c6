#include "support/ternary_library.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

template Status matmul(Context&, BatchView<const float>, const TernaryWeights&, BatchView<float>,
                       MatmulOptions);
template Status matmul_sums(Context&, const PlanesView&, const TernaryWeights&,
                            MatrixView<std::int32_t>, TernaryKernel);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
