// The x86 intrinsics of every target region, whatever the command line says.
#pragma once

#include <immintrin.h>

// Older releases of clang-cl leave out the extensions that no flag enables. The order matters.
#if defined(_MSC_VER) && defined(__clang__)
// clang-format off
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
#include <avx512vlbwintrin.h>
#include <avx512vldqintrin.h>
#include <avx512vpopcntdqintrin.h>
// clang-format on
#endif
