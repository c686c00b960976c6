#include "prebuilt.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

template const TritKernels* find_trit_kernels<void>(Isa, TernaryChoice);
template Status pack_range<void>(const PackPlan&, Range, std::span<std::byte>);
template Status gather<void>(const RowTable&, std::span<const std::int32_t>, const AnyView<void>&);
template Status run_job<void>(Context&, const AnyInput&, std::span<const Projection>,
                              const Routing*, const MatmulOptions&);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

template Status matmul(Context&, BatchView<const float>, const TernaryWeights&, BatchView<float>,
                       MatmulOptions);
template Status matmul_sums(Context&, const PlanesView&, const TernaryWeights&,
                            MatrixView<std::int32_t>, TernaryKernel);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
