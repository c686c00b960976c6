// What the kernels need from each compiler.
#pragma once

#include <bit>

static_assert(std::endian::native == std::endian::little, "GGUF blocks are read as little-endian");

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define BITMILL_X86_64 1
#else
#define BITMILL_X86_64 0
#endif

// Attributes, vector types and inline assembly. clang-cl has them, but does not define __GNUC__.
#if defined(__GNUC__) || defined(__clang__)
#define BITMILL_GNU_DIALECT 1
#else
#define BITMILL_GNU_DIALECT 0
#endif

// The NEON kernels need inline assembly for the instructions that the command line lacks.
#if defined(__aarch64__) && defined(__ARM_NEON) && BITMILL_GNU_DIALECT
#define BITMILL_AARCH64 1
#else
#define BITMILL_AARCH64 0
#endif

// So does VNNI. Its intrinsics need a target region, and the decoders, which are compiled outside
// it, could not inline them.
#if !defined(BITMILL_VNNI_IN_ASSEMBLY) && BITMILL_GNU_DIALECT
#define BITMILL_VNNI_IN_ASSEMBLY 1
#elif !defined(BITMILL_VNNI_IN_ASSEMBLY)
#define BITMILL_VNNI_IN_ASSEMBLY 0
#endif

#define BITMILL_PRAGMA(text) _Pragma(#text)

// Decoders and microkernels are built from small functions and counted loops that must dissolve
// into registers at -O2. Without optimization that would only blow up the stack frames.
#if BITMILL_GNU_DIALECT && defined(__OPTIMIZE__)
#define BITMILL_INLINE inline __attribute__((always_inline))
#elif defined(_MSC_VER) && !defined(__clang__)
#define BITMILL_INLINE __forceinline
#else
#define BITMILL_INLINE inline
#endif

#if BITMILL_GNU_DIALECT
#define BITMILL_NOINLINE __attribute__((noinline))
#define BITMILL_FLATTEN __attribute__((flatten))
#else
#define BITMILL_FLATTEN
#define BITMILL_NOINLINE
#endif

// Microsoft's C library deprecates getenv and fopen, and under /sdl MSVC refuses them.
#if defined(_MSC_VER) && defined(__clang__)
#define BITMILL_STANDARD_C_BEGIN        \
  BITMILL_PRAGMA(clang diagnostic push) \
  BITMILL_PRAGMA(clang diagnostic ignored "-Wdeprecated-declarations")
#define BITMILL_STANDARD_C_END BITMILL_PRAGMA(clang diagnostic pop)
#elif defined(_MSC_VER)
#define BITMILL_STANDARD_C_BEGIN __pragma(warning(push)) __pragma(warning(disable : 4996))
#define BITMILL_STANDARD_C_END __pragma(warning(pop))
#else
#define BITMILL_STANDARD_C_BEGIN
#define BITMILL_STANDARD_C_END
#endif

#if defined(__clang__) && defined(__OPTIMIZE__)
#define BITMILL_UNROLL BITMILL_PRAGMA(unroll)
#define BITMILL_NO_UNROLL BITMILL_PRAGMA(nounroll)
#elif defined(__GNUC__) && defined(__OPTIMIZE__)
#define BITMILL_UNROLL BITMILL_PRAGMA(GCC unroll 32)
#define BITMILL_NO_UNROLL BITMILL_PRAGMA(GCC unroll 1)
#else
#define BITMILL_UNROLL
#define BITMILL_NO_UNROLL
#endif

// Functions defined between these two may use `features`, whatever the command line says.
#if defined(__clang__)
#define BITMILL_TARGET_BEGIN(features) \
  BITMILL_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define BITMILL_TARGET_END BITMILL_PRAGMA(clang attribute pop)
#elif defined(__GNUC__)
#define BITMILL_TARGET_BEGIN(features) \
  BITMILL_PRAGMA(GCC push_options) BITMILL_PRAGMA(GCC target(features))
#define BITMILL_TARGET_END BITMILL_PRAGMA(GCC pop_options)
#else
#define BITMILL_TARGET_BEGIN(features)
#define BITMILL_TARGET_END
#endif

// g++ 12's own AVX-512 intrinsics start from a vector that they leave undefined on purpose.
#if defined(__GNUC__) && !defined(__clang__)
#define BITMILL_AVX512_WARNINGS_OFF                        \
  BITMILL_PRAGMA(GCC diagnostic push)                      \
  BITMILL_PRAGMA(GCC diagnostic ignored "-Wuninitialized") \
  BITMILL_PRAGMA(GCC diagnostic ignored "-Wmaybe-uninitialized")
#define BITMILL_AVX512_WARNINGS_ON BITMILL_PRAGMA(GCC diagnostic pop)
#else
#define BITMILL_AVX512_WARNINGS_OFF
#define BITMILL_AVX512_WARNINGS_ON
#endif

// Keeps a vector's value in a register at this point. It stops the compiler from reordering a
// chain of integer additions, which would hold every term live at once and spill.
#if BITMILL_GNU_DIALECT && BITMILL_X86_64
#define BITMILL_PIN(vector) __asm__("" : "+v"(vector))
#else
#define BITMILL_PIN(vector)
#endif

// Keeps a product from being fused with the sum that follows it, which would skip its rounding.
// MSVC fuses only under /fp:contract or /fp:fast.
#if BITMILL_GNU_DIALECT && BITMILL_X86_64
#define BITMILL_KEEP_ROUNDED(vector) __asm__("" : "+v"(vector))
#elif BITMILL_AARCH64
#define BITMILL_KEEP_ROUNDED(vector) __asm__("" : "+w"(vector))
#elif BITMILL_GNU_DIALECT
#define BITMILL_KEEP_ROUNDED(vector) __asm__("" : "+m"(vector))
#else
#define BITMILL_KEEP_ROUNDED(vector)
#endif

// Keeps the compiler from knowing how a pointer or an integer relates to others.
#if BITMILL_GNU_DIALECT
#define BITMILL_HIDE(scalar) __asm__("" : "+r"(scalar))
#else
#define BITMILL_HIDE(scalar)
#endif

// g++ 12 builds a constant vector of equal integers from a scalar register, anew at each use and
// even inside a loop. This says when to hide such a constant behind a broadcast, which is hoisted.
#if defined(__GNUC__) && !defined(__clang__)
#define BITMILL_COSTLY_CONSTANT(value) (__builtin_constant_p(value) && (value) != 0)
#else
#define BITMILL_COSTLY_CONSTANT(value) false
#endif

// Keeps the compiler from caching memory across this point, in registers that it does not have.
#if BITMILL_GNU_DIALECT
#define BITMILL_FORGET_MEMORY() __asm__ volatile("" ::: "memory")
#else
#define BITMILL_FORGET_MEMORY()
#endif
