#include "prebuilt.hpp"

namespace bitmill {
namespace detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

template KernelFinder packed_finder_for<void>(Format, Storage);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace detail

inline namespace BITMILL_FLAGS_NAMESPACE {

template Status matmul(Context&, BatchView<const float>, const PackedWeights&, BatchView<float>,
                       MatmulOptions);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
