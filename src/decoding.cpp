#include "bitmill/cpu/packing/gathering.hpp"
#include "bitmill/formats/dequantize_rows.hpp"

namespace BITMILL_DETAIL {

template Status dequantize_view<every_format>(const WeightsView&, MatrixView<float>);
template Status gather<every_format>(const Operand&, std::span<const std::int32_t>,
                                     const AnyView<void>&);

}  // namespace BITMILL_DETAIL
