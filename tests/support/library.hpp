// The library, with its costly templates compiled once for every test and benchmark.
#pragma once

#include "prebuilt.hpp"
