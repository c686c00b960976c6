// All that the .inl files use. They sit inside a namespace and a target region, where no header
// may be opened for the first time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/compiler.hpp"
#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/core/range.hpp"
#include "bitmill/cpu/code_shape.hpp"
#include "bitmill/cpu/kernel_set.hpp"
#include "bitmill/cpu/packed_layout.hpp"
#include "bitmill/cpu/prefetch.hpp"
#include "bitmill/cpu/ternary/kernel_set.hpp"
#include "bitmill/formats/indices.hpp"
#include "bitmill/formats/registry.hpp"
