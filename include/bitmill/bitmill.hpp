// bitmill: quantized GEMM on the CPU. Reading GGUF files is in <bitmill/gguf.hpp>.
#pragma once

#include "bitmill/core/format.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/cpu/context.hpp"
#include "bitmill/cpu/gather.hpp"
#include "bitmill/cpu/isa.hpp"
#include "bitmill/cpu/matmul.hpp"
#include "bitmill/cpu/pack.hpp"
#include "bitmill/cpu/quantize.hpp"
#include "bitmill/cpu/slices.hpp"
#include "bitmill/cpu/task.hpp"
#include "bitmill/formats/dequantize.hpp"
#include "bitmill/formats/quantize.hpp"
#include "bitmill/formats/registry.hpp"
#include "bitmill/ternary/weights.hpp"
#include "bitmill/version.hpp"
