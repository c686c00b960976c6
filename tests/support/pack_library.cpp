#include "support/library.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

template Status pack_rows<>(const WeightsView&, std::size_t, std::size_t, std::span<std::byte>,
                            PackOptions);
template Result<PackedWeights> pack<>(const WeightsView&, PackOptions);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
