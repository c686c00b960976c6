// BITMILL_FLAGS_NAMESPACE: a name that spells the instruction sets enabled on the command line.
//
// A target region adds to those sets, so the AVX2 kernels of a file built with -mavx512f may hold
// AVX-512 instructions. Kernels and their callers sit in an inline namespace of this name, so the
// linker cannot hand that copy to a file built without the flag.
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

// Extensions that a compiler uses unasked. Each adds one digit: 1 where its macro is defined as 1.
#define BITMILL_FLAG_COMMA_1 ,
#define BITMILL_FLAG_SECOND(first, second, ...) second
#define BITMILL_FLAG_PICK(maybe_comma) BITMILL_FLAG_SECOND(maybe_comma 1, 0, 0)  // NOLINT
#define BITMILL_FLAG_TEST(value) BITMILL_FLAG_PICK(BITMILL_FLAG_COMMA_##value)
#define BITMILL_FLAG(macro) BITMILL_FLAG_TEST(macro)

#define BITMILL_FLAG_PASTE(level, a, b, c, d, e, f, g, h, i, j, k, l, m, n) \
  flags##level##_##a##b##c##d##e##f##g##h##i##j##k##l##m##n
#define BITMILL_FLAG_JOIN(...) BITMILL_FLAG_PASTE(__VA_ARGS__)

#if defined(_MSC_VER) && !defined(__clang__)  // /arch has levels only
#define BITMILL_FLAG_PASTE_LEVEL(level) flags##level
#define BITMILL_FLAG_JOIN_LEVEL(level) BITMILL_FLAG_PASTE_LEVEL(level)
#define BITMILL_FLAGS_NAMESPACE BITMILL_FLAG_JOIN_LEVEL(BITMILL_FLAG_LEVEL)
#else
#define BITMILL_FLAGS_NAMESPACE BITMILL_FLAG_JOIN(BITMILL_FLAG_LEVEL,                              \
  BITMILL_FLAG(__FMA__), BITMILL_FLAG(__F16C__), BITMILL_FLAG(__BMI__), BITMILL_FLAG(__BMI2__),    \
  BITMILL_FLAG(__GFNI__), BITMILL_FLAG(__AVXVNNI__), BITMILL_FLAG(__AVX512VL__),                   \
  BITMILL_FLAG(__AVX512BW__), BITMILL_FLAG(__AVX512DQ__), BITMILL_FLAG(__AVX512VBMI__),            \
  BITMILL_FLAG(__AVX512VNNI__), BITMILL_FLAG(__AVX512FP16__),                                      \
  BITMILL_FLAG(__ARM_FEATURE_DOTPROD), BITMILL_FLAG(__FAST_MATH__))
#endif
// clang-format on
