// g++ on 64-bit Windows aligns its stack to 16 bytes only, yet spills 32- and 64-byte vectors there
// with instructions that fault unless they are aligned (GCC bug 54412). Some distributions patch
// that. For the others, these assembler macros turn each such instruction in the file into its
// unaligned twin, which is as fast on an aligned address.
//
// Link-time optimization assembles code apart from the macros, and so needs
// -Wa,-muse-unaligned-vector-move, which does the same.
#pragma once

#if defined(_WIN64) && defined(__x86_64__) && defined(__GNUC__) && !defined(__clang__)
#define BITMILL_RESPELL(aligned, unaligned) \
  ".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm\n"

// clang-format off
__asm__(".ifndef .Lbitmill_unaligned_moves\n"
        ".set .Lbitmill_unaligned_moves, 1\n"
        BITMILL_RESPELL(vmovaps, vmovups)
        BITMILL_RESPELL(vmovapd, vmovupd)
        BITMILL_RESPELL(vmovdqa, vmovdqu)
        BITMILL_RESPELL(vmovdqa32, vmovdqu32)
        BITMILL_RESPELL(vmovdqa64, vmovdqu64)
        ".endif");
// clang-format on

#undef BITMILL_RESPELL
#endif
