// Compiles the format policies and the kernels once for each instruction set.
#pragma once

#include "bitmill/core/compiler.hpp"
#include "bitmill/cpu/isa.hpp"
#include "bitmill/cpu/isa/portable.hpp"

#if BITMILL_X86_64
#include "bitmill/cpu/isa/avx2.hpp"
#include "bitmill/cpu/isa/avx512.hpp"
#endif

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

template <Format F>
const KernelSet& kernels_for(Isa isa, bool int8) {
  switch (isa) {
#if BITMILL_X86_64
    case Isa::avx2: return avx2::kernels<F>(int8);
    case Isa::avx512: return avx512::kernels<F>(int8);
#endif
    default: return portable::kernels<F>(int8);
  }
}

template <TernaryKernel Kernel>
const TritKernels& trit_kernels_for(Isa isa, Activations activations) {
  switch (isa) {
#if BITMILL_X86_64
    case Isa::avx2: return avx2::trit_kernels<Kernel>(activations);
    case Isa::avx512: return avx512::trit_kernels<Kernel>(activations);
#endif
    default: return portable::trit_kernels<Kernel>(activations);
  }
}

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
