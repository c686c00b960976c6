// <windows.h> with the macros that Microsoft's has. MinGW's standard library turns min and max off,
// and does not bear them itself, so it comes first.
#pragma once

#if __has_include(<bits/stdc++.h>)
#include <bits/stdc++.h>
#endif

#include <windows.h>

#ifndef min
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#endif
#ifndef small
#define small char
#endif
