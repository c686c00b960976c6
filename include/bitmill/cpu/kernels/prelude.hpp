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
#include "bitmill/cpu/kernels/int8/code_shape.hpp"
#include "bitmill/cpu/kernels/kernel.hpp"
#include "bitmill/cpu/kernels/ternary/kernel.hpp"
#include "bitmill/cpu/packing/packed_layout.hpp"
#include "bitmill/cpu/platform/prefetch.hpp"
#include "bitmill/formats/float_codes.hpp"
#include "bitmill/formats/indices.hpp"
#include "bitmill/formats/registry.hpp"
