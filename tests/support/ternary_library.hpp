// The ternary products, compiled once, in ternary_library.cpp.
#pragma once

#include <bitmill/bitmill.hpp>

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

extern template Status matmul(Context&, BatchView<const float>, const TernaryWeights&,
                              BatchView<float>, MatmulOptions);
extern template Status matmul_sums(Context&, const PlanesView&, const TernaryWeights&,
                                   MatrixView<std::int32_t>, TernaryKernel);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
