// Which sanitizers this file is compiled with. g++ and clang say it in different ways.
#pragma once

#ifdef __has_feature
#define BITMILL_HAS_FEATURE(feature) __has_feature(feature)
#else
#define BITMILL_HAS_FEATURE(feature) 0
#endif

#if defined(__SANITIZE_ADDRESS__) || BITMILL_HAS_FEATURE(address_sanitizer)
#define BITMILL_UNDER_ASAN
#endif
#if defined(__SANITIZE_THREAD__) || BITMILL_HAS_FEATURE(thread_sanitizer)
#define BITMILL_UNDER_TSAN
#endif
