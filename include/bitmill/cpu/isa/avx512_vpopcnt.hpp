// AVX-512 VNNI with a population count, which only the popcount kernel has a use for.
#pragma once

#include "bitmill/cpu/isa/avx512_vnni.hpp"

BITMILL_AVX512_WARNINGS_OFF
BITMILL_TARGET_BEGIN("avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512vpopcntdq")
namespace BITMILL_DETAIL::avx512::vpopcnt {

/// Like ByteCounts.
struct LaneCounts {
  static constexpr std::size_t most = 1 << 20;

  static BITMILL_INLINE Words count(Words bits) { return {_mm512_popcnt_epi32(bits.v)}; }
  static BITMILL_INLINE Words total(Words counts) { return counts; }
};

#include "bitmill/cpu/kernels/ternary/popcount.inl"

struct Target : vnni::Target {
  template <TernaryKernel Kernel>
  static const TritKernel& trit_kernels(Activations activations) {
    if constexpr (Kernel == TernaryKernel::popcount) {
      static constexpr TritKernel bits = make_bit_kernels<Later<LaneCounts, Kernel>>(BitTiles());
      return bits;
    }
    return vnni::Target::trit_kernels<Kernel>(activations);
  }
};

}  // namespace BITMILL_DETAIL::avx512::vpopcnt
BITMILL_TARGET_END
BITMILL_AVX512_WARNINGS_ON
