// How block formats lie on the device. A thread decodes a whole unit of one row, so the units of
// eight rows are interleaved in 16-byte pieces: eight threads then read one line of 128 bytes.
//
//     panel:  body of unit 0 | body of unit 1 | ... | tail of unit 0 | tail of unit 1 | ...
//     body:   piece 0 of rows 0 to 7 | piece 1 of rows 0 to 7 | ...
//     tail:   the same for the last `bytes % 16`, in pieces of 8, 4, 2 and 1 bytes
//
// The bytes themselves are the file's. Zeros fill the last panel and each row's last unit.
#pragma once

#include <cstddef>

#include "bitmill/core/checked.hpp"
#include "bitmill/gpu/blocks_shape.hpp"

namespace bitmill::detail::cu::blocks {

/// The width of the piece that starts at byte `at` of a unit.
constexpr unsigned piece_width(unsigned unit_bytes, unsigned at) {
  const unsigned left = unit_bytes - at;
  return left >= 16 ? 16 : left >= 8 ? 8 : left >= 4 ? 4 : left >= 2 ? 2 : 1;
}

struct Panels {
  const std::byte* data;
  std::size_t pitch;  ///< From one panel to the next.
  unsigned count;
  unsigned units;  ///< In a row.

  /// Where that piece of one row's unit lies within its panel.
  constexpr std::size_t piece(unsigned unit_bytes, unsigned unit, unsigned row, unsigned at) const {
    const unsigned body = unit_bytes / 16 * 16;
    const unsigned before = at < body ? unit * body : units * body + unit * (unit_bytes - body);
    const std::size_t within = at < body ? at : at - body;
    return std::size_t{before * panel_rows + row * piece_width(unit_bytes, at)} +
           within * panel_rows;
  }
};

}  // namespace bitmill::detail::cu::blocks
