// The library, with its costly templates compiled once, in the files named *library.cpp.
#pragma once

#include <bitmill/bitmill.hpp>

#include "support/codecs.hpp"

namespace bitmill {
inline namespace BITMILL_FLAGS_NAMESPACE {

extern template Status matmul(Context&, BatchView<const float>, const WeightsView&,
                              BatchView<float>, MatmulOptions);
extern template Status matmul(Context&, BatchView<const float>, const PackedWeights&,
                              BatchView<float>, MatmulOptions);
extern template Status pack_rows<>(const WeightsView&, std::size_t, std::size_t,
                                   std::span<std::byte>, PackOptions);
extern template Result<PackedWeights> pack<>(const WeightsView&, PackOptions);

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill
