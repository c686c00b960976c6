// From PackedWeights back to the rows of their format, which may be stored or uploaded.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#include "bitmill/cpu/packing/packed_weights.hpp"

namespace bitmill {
namespace detail {

/// Of rows without gaps, whose tables follow them.
inline PackedShape unpacked_shape(PackedShape shape) {
  shape.before = shape.after = 0;
  return shape;
}

inline void unpack_row(const StoredWeights& w, std::size_t together, std::size_t row,
                       std::size_t length, std::byte* to) {
  const std::size_t bundle = row / together, lane = row % together;
  if (together == 1 || bundle == w.rows.count)
    return void(std::memcpy(to, together == 1 ? w.rows[row] : w.rest[lane], length));
  for (std::size_t at = 0; at < length; at += w.cut.bytes()) {
    const std::byte* const from = w.rows[bundle] + at * together;
    if (w.cut.is_chunk) {
      std::memcpy(to + at, from + lane * chunk_layout.bytes, chunk_layout.bytes);
    } else {
      unbundle_block(w.cut, from, lane, to + at);
    }
  }
}

}  // namespace detail

/// The memory that unpack() needs.
inline std::size_t unpacked_bytes(const PackedWeights& w) {
  return detail::unpacked_shape(detail::PackedAccess::shape(w)).bytes_with_tables();
}

/// Writes the bytes that `w` was packed from. The view borrows `memory`, and nothing of `w`.
inline Result<WeightsView> unpack(const PackedWeights& w, std::span<std::byte> memory) {
  using namespace detail;
  const PackedShape& packed = PackedAccess::shape(w);
  const PackedShape plain = unpacked_shape(packed);
  const std::size_t needed = plain.bytes_with_tables();
  if (packed.storage == Storage::expanded)
    return error(StatusCode::unsupported, "weights with expanded codebooks cannot be unpacked");
  if (memory.size() < needed || (needed != 0 && memory.data() == nullptr))
    return invalid_argument("these weights need ", needed, " bytes, got ",
                            memory.data() ? memory.size() : 0);
  if (overlap(as_row(PackedAccess::bytes(w)), {memory.data(), 1, needed, needed}))
    return invalid_argument("the memory overlaps W");

  const StoredWeights stored = packed.stored_at(PackedAccess::bytes(w).data());
  for (std::size_t row = 0; row * plain.length < plain.bytes(); ++row)
    unpack_row(stored, rows_together(packed.storage), row, plain.length,
               &memory[row * plain.length]);
  plain.copy_tables(memory.data());
  const PackedShape tables = PackedAccess::shape(packed_at(plain, memory.data()));
  return WeightsView{plain.format, memory.first(plain.bytes()), plain.rows,      plain.cols, 0,
                     plain.scale,  tables.expert_scales,        tables.transform};
}

}  // namespace bitmill
