// Writing a layer's codes into blocks. The codes themselves never change.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "bitmill/checkpoint/layer.hpp"
#include "bitmill/core/array.hpp"
#include "bitmill/core/buffer.hpp"
#include "bitmill/formats/registry.hpp"

namespace bitmill::detail::checkpoint {

/// A view of all the experts, with the memory that it borrows. Plain tensors need none.
struct Converted {
  WeightsView view;
  std::size_t experts = 1;
  Buffer bytes;
  std::vector<std::int32_t> columns;  ///< Sorted by their group, if the groups are scattered.
  std::vector<float> expert_scales;
};

/// Where a block starts.
struct Place {
  std::size_t row;
  std::size_t col;
  std::size_t group;
};

/// Calls `write_block(place, codes, to)` for each block of the format, in order.
template <class WriteBlock>
Status write_blocks(const Layer& layer, Format format, Converted& out,
                    const WriteBlock& write_block) {
  constexpr std::size_t band_rows = 128;  // so that even the blocks of I2_S end with a band
  const FormatInfo info = *format_info(format);
  const Range all{0, layer.all_rows()};
  const std::size_t cols = layer.cols,
                    bytes = all.end * cols / info.block_weights * info.block_bytes;
  Array<std::uint8_t> band;  // and a spare row
  if (Status status = out.bytes.reserve(bytes); !status.ok()) return status;
  if (Status status = band.allocate(((std::min)(band_rows, all.end) + 1) * cols); !status.ok())
    return status;

  std::byte* to = out.bytes.data();
  for (std::size_t first = 0; first < all.end; first += band_rows) {
    const Range rows = all.piece(first, band_rows);
    layer.codes(rows, band.begin());
    for (std::size_t i = 0; !out.columns.empty() && i < rows.size(); ++i) {
      std::uint8_t* const spare = band.end() - cols;
      std::uint8_t* row = &band[i * cols];
      std::copy_n(row, cols, spare);
      for (const std::int32_t col : out.columns) *row++ = spare[col];
    }
    Place place{first, 0, 0};
    for (std::size_t at = 0; at < rows.size() * cols;
         at += info.block_weights, to += info.block_bytes) {
      write_block(place, &band[at], to);
      place.col += info.block_weights;
      if (place.col >= (place.group + 1) * layer.group) ++place.group;
      if (place.col >= cols) place = {place.row + 1, 0, 0};
    }
  }
  out.view.format = format;
  out.view.bytes = {out.bytes.data(), bytes};
  return {};
}

/// ggml's order: in each run of codes, byte j holds code j and the one half a run later.
inline void pair_nibbles(const std::uint8_t* codes, std::size_t count, std::size_t run,
                         std::byte* to) {
  for (std::size_t first = 0; first < count; first += run) {
    for (std::size_t j = first; j < first + run / 2; j += 8, to += 8)
      write(to, read<std::uint64_t>(codes + j) | read<std::uint64_t>(codes + j + run / 2) << 4);
  }
}

/// The bytes of eight-bit codes that are `zero` too large.
inline void write_signed(const std::uint8_t* codes, std::size_t count, int zero, std::byte* to) {
  for (std::size_t k = 0; k < count; ++k) to[k] = static_cast<std::byte>(codes[k] - zero);
}

template <std::size_t Bits>
void write_planes(const std::uint8_t* codes, std::size_t count, std::byte* to) {
  constexpr auto planes = scalar::planes_of(Bits);
  BITMILL_UNROLL
  for (std::size_t p = 0; p < (planes[1].width == 0 ? 1 : 2); ++p) {
    const scalar::CodePlane plane = planes[p];
    const std::uint32_t mask = ((1U << plane.width) - 1) * 0x0101'0101;
    for (std::size_t first = 0; first < count / 4; first += 8 / plane.width) {
      std::uint32_t word = Bits == 8 ? 0x8080'8080 : 0;
      for (std::size_t i = 0; i < 8 / plane.width; ++i)
        word ^= (read<std::uint32_t>(codes + 4 * (first + i)) >> plane.first_bit & mask)
                << plane.shift_of(i);
      write(to + 4 * plane.word_of(first, count), word);
    }
  }
}

}  // namespace bitmill::detail::checkpoint
