// Compiles the kernels of attention for each instruction set, in the namespace that has its vector
// operations. They need no dot product of bytes, so a set that only adds one shares its base's.
#pragma once

#include "bitmill/core/attention.hpp"
#include "bitmill/cpu/kernels/attention/kernel.hpp"
#include "bitmill/cpu/kernels/catalog.hpp"

namespace BITMILL_DETAIL::portable {
#include "bitmill/cpu/kernels/attention/kernels.inl"
}

#if BITMILL_X86_64
BITMILL_TARGET_BEGIN("avx2,fma,f16c")
namespace BITMILL_DETAIL::avx2 {
#include "bitmill/cpu/kernels/attention/kernels.inl"
}
BITMILL_TARGET_END

BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl")
namespace BITMILL_DETAIL::avx512 {
#include "bitmill/cpu/kernels/attention/kernels.inl"
}
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
#elif BITMILL_AARCH64
namespace BITMILL_DETAIL::neon {
#include "bitmill/cpu/kernels/attention/kernels.inl"
}
#endif

namespace BITMILL_DETAIL {

template <FormatSet Formats>
AttentionKernel find_attention_kernel(Isa isa, Format keys, Format values) {
#if BITMILL_X86_64
  if constexpr (is_built(Isa::avx512) || is_built(Isa::avx512_vnni) ||
                is_built(Isa::avx512_vpopcnt)) {
    if (is_avx512(isa)) return avx512::make_attention_kernel<Formats>(keys, values);
  }
  if constexpr (has_kernels(Isa::avx2)) {
    if (isa != Isa::portable) return avx2::make_attention_kernel<Formats>(keys, values);
  }
#elif BITMILL_AARCH64
  if (isa != Isa::portable) return neon::make_attention_kernel<Formats>(keys, values);
#endif
  if constexpr (is_built(Isa::portable))
    return portable::make_attention_kernel<Formats>(keys, values);
  return {};
}

}  // namespace BITMILL_DETAIL
