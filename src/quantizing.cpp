#include "bitmill/formats/quantize_blocks.hpp"

namespace BITMILL_DETAIL {

template Result<Quantization> plan_quantization<every_format>(const AnyView<const void>&, Format,
                                                              std::span<std::byte>,
                                                              const QuantizeOptions&);

}  // namespace BITMILL_DETAIL
