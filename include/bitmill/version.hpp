// The library's version. CMake reads it from here.
#pragma once

#define BITMILL_VERSION_MAJOR 0
#define BITMILL_VERSION_MINOR 1
#define BITMILL_VERSION_PATCH 0

/// For comparisons: 1.2.3 is 10203.
#define BITMILL_VERSION \
  (BITMILL_VERSION_MAJOR * 10000 + BITMILL_VERSION_MINOR * 100 + BITMILL_VERSION_PATCH)
