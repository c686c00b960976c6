#include "bitmill/cpu/packing/packed_rows.hpp"

namespace BITMILL_DETAIL {

template Status pack_range<every_format>(const PackPlan&, Range, std::span<std::byte>);

}  // namespace BITMILL_DETAIL
