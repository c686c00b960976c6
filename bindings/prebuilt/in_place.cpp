#include "prebuilt.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

template KernelFinder finder_for<void>(Format);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

template Status matmul(Context&, BatchView<const float>, const WeightsView&, BatchView<float>,
                       MatmulOptions);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
