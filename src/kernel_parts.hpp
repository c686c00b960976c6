// The kernels of the block formats are divided into parts, which compile in parallel.
#pragma once

#include <cstddef>

#include "bitmill/cpu/isa.hpp"
#include "bitmill/cpu/kernels/kernel.hpp"
#include "bitmill/formats/format_set.hpp"

namespace BITMILL_DETAIL {

/// Formats of like blocks share microkernels, so they go together.
constexpr std::size_t kernel_part_of(Format format) {
  const std::size_t of_eight = visit_format(format, []<Format F>(FormatConstant<F>) -> std::size_t {
    constexpr Layout layout = layout_of<F>;
    if (!is_gguf_type(F) && layout.has_integers()) return layout.max_code < 8 ? 6 : 7;
    if (Expandable<F>) return layout.group == 32 ? 0 : 1;
    if (layout.weights == 256) return layout.offset || layout.group == 32 ? 2 : 3;
    return layout.weights == 32 ? 4 : 5;
  });
  return of_eight % BITMILL_KERNEL_PARTS;
}

constexpr FormatSet formats_of_part(std::size_t part) {
  return formats_where([part](const FormatInfo& info) {
    return contains(built_formats, info.format) && kernel_part_of(info.format) == part;
  });
}

/// For weights in place and packed. See block_kernels.cpp.in.
template <std::size_t Part>
const BlockKernel* find_in_part(Format format, Storage storage, Isa isa, bool rounds);

}  // namespace BITMILL_DETAIL
