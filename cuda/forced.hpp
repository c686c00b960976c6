// Products by a plan other than the dispatcher's, so that tests and benchmarks reach every kernel.
#pragma once

#include <bitmill/cuda.hpp>

namespace bitmill::detail::cu {

gpu::WeightTraits traits_of(const cuda::Weights& w);

/// cuda::matmul for one of the `rivals()` of a problem, and for the same types of X.
template <class T>
Status matmul_by(const gpu::Plan& plan, const cuda::Execution& on, MatrixView<const T> x,
                 const cuda::Weights& w, MatrixView<float> y, const MatmulOptions& options);

}  // namespace bitmill::detail::cu
