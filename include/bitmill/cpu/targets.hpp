// Compiles the format policies and the kernels once for each instruction set.
#pragma once

#include <algorithm>

#include "bitmill/core/compiler.hpp"
#include "bitmill/cpu/isa.hpp"
#include "bitmill/cpu/isa/portable.hpp"
#include "bitmill/cpu/unaligned_moves.hpp"

#if BITMILL_X86_64
#include "bitmill/cpu/isa/avx2.hpp"
#include "bitmill/cpu/isa/avx512.hpp"
#include "bitmill/cpu/isa/avx512_vnni.hpp"
#include "bitmill/cpu/isa/avx512_vpopcnt.hpp"
#include "bitmill/cpu/isa/avx_vnni.hpp"
#elif BITMILL_AARCH64
#include "bitmill/cpu/isa/neon.hpp"
#include "bitmill/cpu/isa/neon_dotprod.hpp"
#include "bitmill/cpu/isa/neon_i8mm.hpp"
#endif

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

/// Returns `visit(Target())` for the instruction set's Target.
template <class Visit>
auto visit_target(Isa isa, Visit visit) {
  switch (isa) {
#if BITMILL_X86_64
    case Isa::avx2: return visit(avx2::Target());
    case Isa::avx_vnni: return visit(avx2::vnni::Target());
    case Isa::avx512: return visit(avx512::Target());
    case Isa::avx512_vnni: return visit(avx512::vnni::Target());
    case Isa::avx512_vpopcnt: return visit(avx512::vpopcnt::Target());
#elif BITMILL_AARCH64
    case Isa::neon: return visit(neon::Target());
    case Isa::neon_dotprod: return visit(neon::dotprod::Target());
    case Isa::neon_i8mm: return visit(neon::dotprod::i8mm::Target());
#endif
    default: return visit(portable::Target());
  }
}

template <Format F, Storage S>
const KernelSet& kernels_for(Isa isa, bool int8) {
  return *visit_target(isa,
                       [&]<class Target>(Target) { return &Target::template kernels<F, S>(int8); });
}

/// Every file that packs compiles these, so wider instruction sets, which gain little, are left
/// out.
template <Format F>
Expand* expander() {
#if BITMILL_X86_64
  if (std::ranges::count(supported_isas(), Isa::avx2) != 0) return avx2::expand_rows<F>;
#endif
  return portable::expand_rows<F>;
}

template <TernaryKernel Kernel>
const TritKernels& trit_kernels_for(Isa isa, Activations activations) {
  return *visit_target(isa, [&]<class Target>(Target) {
    return &Target::template trit_kernels<Kernel>(activations);
  });
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
