// Puts I2_S weights that BitNet wrote on Arm into the order of Format::I2_S, which is that of x86.
//
// Of 128 weights in 32 bytes, high bits first, with j below 16:
//
//            byte j                         byte 16 + j
//   Arm      j, j + 16, j + 32, j + 48      j + 64, j + 80, j + 96, j + 112
//   x86      j, j + 32, j + 64, j + 96      j + 16, j + 48, j + 80, j + 112
#pragma once

#include <cstddef>
#include <span>

#include "bitmill/gguf/layout.hpp"
#include "bitmill/gguf/shards.hpp"
#include "bitmill/gguf/tensor.hpp"

namespace bitmill::detail::gguf {

/// The first and third codes of a byte, side by side in its high half.
constexpr std::byte even_codes(std::byte codes) {
  return (codes & std::byte{0xC0}) | (codes << 2 & std::byte{0x30});
}

inline void reorder_arm_blocks(std::span<std::byte> blocks) {
  constexpr std::size_t half = layout_of<Format::I2_S>.bytes / 2;
  for (std::size_t block = 0; block < blocks.size(); block += 2 * half) {
    for (std::size_t j = block; j < block + half; ++j) {
      const std::byte first = blocks[j], second = blocks[half + j];
      blocks[j] = even_codes(first) | even_codes(second) >> 4;
      blocks[half + j] = even_codes(first << 2) | even_codes(second << 2) >> 4;
    }
  }
}

/// The shard must have been read into memory.
inline void reorder_arm_tensors(Shard& shard) {
  const std::span<std::byte> file = shard.file.copied_bytes();
  for (const TensorEntry& tensor : shard.header.tensors) {
    const Result<Layout> layout = usable_layout(tensor);
    if (!layout.ok() || layout->format != Format::I2_S || layout->bytes == 0) continue;
    const auto start = static_cast<std::size_t>(tensor.room.data() - file.data());
    reorder_arm_blocks(file.subspan(start, layout->bytes - layout->trailer_bytes));
  }
}

}  // namespace bitmill::detail::gguf
