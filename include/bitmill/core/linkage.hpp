// Header-only or compiled. With BITMILL_COMPILED, which the CMake target bitmill::compiled defines,
// the headers only declare what is slow to compile, and the files of src/ define it.
#pragma once

// BITMILL_HEADER_ONLY says whether a header includes the templates that it declares, and
// BITMILL_DEFINES whether it defines its functions that are marked BITMILL_ENTRY.
#ifndef BITMILL_COMPILED
#define BITMILL_HEADER_ONLY 1
#define BITMILL_DEFINES 1
#define BITMILL_ENTRY inline
#else
#define BITMILL_HEADER_ONLY 0
#ifndef BITMILL_DEFINES  // src/entries.cpp sets it
#define BITMILL_DEFINES 0
#endif
#define BITMILL_ENTRY
#endif
