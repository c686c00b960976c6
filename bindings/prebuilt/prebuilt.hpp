// The library with its costly templates compiled already, for what links to bitmill_prebuilt: the
// bindings, the tests and the larger examples. All of them must be built with the same -m flags.
#pragma once

#include <bitmill/bitmill.hpp>

#include "codecs.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

#ifdef BITMILL_FAMILY_TESTS  // see families.cpp
template <>
KernelFinder finder_for<void>(Format);
template <>
KernelFinder packed_finder_for<void>(Format, Storage);
#else
extern template KernelFinder finder_for<void>(Format);
extern template KernelFinder packed_finder_for<void>(Format, Storage);
#endif
extern template const TritKernels* find_trit_kernels<void>(Isa, TernaryChoice);
extern template Status pack_range<void>(const PackPlan&, Range, std::span<std::byte>);
extern template Status gather<void>(const RowTable&, std::span<const std::int32_t>,
                                    const AnyView<void>&);
extern template Status run_job<void>(Context&, const AnyInput&, std::span<const Projection>,
                                     const Routing*, const MatmulOptions&);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

extern template Status matmul(Context&, BatchView<const float>, const WeightsView&,
                              BatchView<float>, MatmulOptions);
extern template Status matmul(Context&, BatchView<const float>, const PackedWeights&,
                              BatchView<float>, MatmulOptions);
extern template Status matmul(Context&, BatchView<const float>, const TernaryWeights&,
                              BatchView<float>, MatmulOptions);
extern template Status matmul_sums(Context&, const PlanesView&, const TernaryWeights&,
                                   MatrixView<std::int32_t>, TernaryKernel);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
