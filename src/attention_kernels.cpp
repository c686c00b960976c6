#include "bitmill/cpu/attention/checks.hpp"
#include "bitmill/cpu/attention/kernels.hpp"

namespace BITMILL_DETAIL {

template AttentionKernel find_attention_kernel<cache_format_set>(Isa, Format, Format);

}  // namespace BITMILL_DETAIL
