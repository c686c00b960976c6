// BITMILL_PUBLIC and BITMILL_DETAIL are `bitmill` and `bitmill::detail`, with an inline namespace
// whose name spells the instruction sets that the command line enables.
//
// A target region adds to those sets, so the AVX2 kernels of a file built with -mavx512f may hold
// AVX-512 instructions. Kernels and their callers sit in these namespaces, so the
// linker cannot hand that copy to a file built without the flag.
//
// The compiler's own macros are read here, once. From g++ 14 on they change inside a target region,
// so a name that read them at each use would differ from one region to the next.
#pragma once

// clang-format off
#if defined(__AVX512F__)
#define BITMILL_FLAG_LEVEL _avx512
#elif defined(__AVX2__)
#define BITMILL_FLAG_LEVEL _avx2
#elif defined(__AVX__)
#define BITMILL_FLAG_LEVEL _avx
#elif defined(__SSE4_2__)
#define BITMILL_FLAG_LEVEL _sse42
#elif defined(__SSE4_1__)
#define BITMILL_FLAG_LEVEL _sse41
#elif defined(__SSSE3__)
#define BITMILL_FLAG_LEVEL _ssse3
#elif defined(__SSE3__)
#define BITMILL_FLAG_LEVEL _sse3
#elif defined(__ARM_FEATURE_SVE2)
#define BITMILL_FLAG_LEVEL _sve2
#elif defined(__ARM_FEATURE_SVE)
#define BITMILL_FLAG_LEVEL _sve
#else
#define BITMILL_FLAG_LEVEL _base
#endif

// Extensions that a compiler uses unasked. Each adds one digit to the name.
#if defined(__FMA__)
#define BITMILL_FLAG_FMA 1
#else
#define BITMILL_FLAG_FMA 0
#endif
#if defined(__F16C__)
#define BITMILL_FLAG_F16C 1
#else
#define BITMILL_FLAG_F16C 0
#endif
#if defined(__BMI__)
#define BITMILL_FLAG_BMI 1
#else
#define BITMILL_FLAG_BMI 0
#endif
#if defined(__BMI2__)
#define BITMILL_FLAG_BMI2 1
#else
#define BITMILL_FLAG_BMI2 0
#endif
#if defined(__GFNI__)
#define BITMILL_FLAG_GFNI 1
#else
#define BITMILL_FLAG_GFNI 0
#endif
#if defined(__AVXVNNI__)
#define BITMILL_FLAG_AVXVNNI 1
#else
#define BITMILL_FLAG_AVXVNNI 0
#endif
#if defined(__AVX512VL__)
#define BITMILL_FLAG_AVX512VL 1
#else
#define BITMILL_FLAG_AVX512VL 0
#endif
#if defined(__AVX512BW__)
#define BITMILL_FLAG_AVX512BW 1
#else
#define BITMILL_FLAG_AVX512BW 0
#endif
#if defined(__AVX512DQ__)
#define BITMILL_FLAG_AVX512DQ 1
#else
#define BITMILL_FLAG_AVX512DQ 0
#endif
#if defined(__AVX512VBMI__)
#define BITMILL_FLAG_AVX512VBMI 1
#else
#define BITMILL_FLAG_AVX512VBMI 0
#endif
#if defined(__AVX512VNNI__)
#define BITMILL_FLAG_AVX512VNNI 1
#else
#define BITMILL_FLAG_AVX512VNNI 0
#endif
#if defined(__AVX512FP16__)
#define BITMILL_FLAG_AVX512FP16 1
#else
#define BITMILL_FLAG_AVX512FP16 0
#endif
#if defined(__ARM_FEATURE_DOTPROD)
#define BITMILL_FLAG_DOTPROD 1
#else
#define BITMILL_FLAG_DOTPROD 0
#endif
#if defined(__FAST_MATH__)
#define BITMILL_FLAG_FAST_MATH 1
#else
#define BITMILL_FLAG_FAST_MATH 0
#endif

#define BITMILL_FLAG_PASTE(level, a, b, c, d, e, f, g, h, i, j, k, l, m, n) \
  flags##level##_##a##b##c##d##e##f##g##h##i##j##k##l##m##n
#define BITMILL_FLAG_JOIN(level, a, b, c, d, e, f, g, h, i, j, k, l, m, n) \
  BITMILL_FLAG_PASTE(level, a, b, c, d, e, f, g, h, i, j, k, l, m, n)

#ifdef BITMILL_COMPILED  // then there is one copy of the kernels, whatever a file's own flags are
#define BITMILL_FLAGS compiled
#else
#define BITMILL_FLAGS BITMILL_FLAG_JOIN(BITMILL_FLAG_LEVEL,                                        \
  BITMILL_FLAG_FMA, BITMILL_FLAG_F16C, BITMILL_FLAG_BMI, BITMILL_FLAG_BMI2, BITMILL_FLAG_GFNI,     \
  BITMILL_FLAG_AVXVNNI, BITMILL_FLAG_AVX512VL, BITMILL_FLAG_AVX512BW, BITMILL_FLAG_AVX512DQ,       \
  BITMILL_FLAG_AVX512VBMI, BITMILL_FLAG_AVX512VNNI, BITMILL_FLAG_AVX512FP16, BITMILL_FLAG_DOTPROD, \
  BITMILL_FLAG_FAST_MATH)
#endif

#define BITMILL_PUBLIC bitmill::inline BITMILL_FLAGS
#define BITMILL_DETAIL bitmill::detail::inline BITMILL_FLAGS
// clang-format on
