// The functions that the headers mark BITMILL_ENTRY, and the loops around the kernels.

#define BITMILL_DEFINES 1

#include <array>
#include <utility>

#include "bitmill/attention.hpp"
#include "bitmill/bitmill.hpp"
#include "bitmill/cpu/driver/binding.hpp"
#include "bitmill/gguf.hpp"
#include "kernel_parts.hpp"

namespace BITMILL_DETAIL {

template <std::size_t... Parts>
constexpr auto finders_of(std::index_sequence<Parts...> /*all*/) {
  return std::array{find_in_part<Parts>...};
}

template <FormatSet Formats, bool Packed>
const BlockKernel* find_block_kernel(Format format, Storage storage, Isa isa, bool rounds) {
  constexpr auto finders = finders_of(std::make_index_sequence<BITMILL_KERNEL_PARTS>());
  return finders[kernel_part_of(format)](format, storage, isa, rounds);
}

template Status bind_blocks<built_formats, false>(Plan&);
template Status bind_blocks<built_formats, true>(Plan&);
template Status bind_trits<TernaryKernel::automatic>(Plan&);

}  // namespace BITMILL_DETAIL
