// The operations in which the lanes of a warp exchange values.
#pragma once

#include <cstddef>
#include <cstdint>

namespace bitmill::harness {

std::uint32_t shuffle(std::uint32_t value, unsigned from);
void sync_warp();
void load_matrices(const void* row, std::uint32_t* words, std::size_t count);

/// How the 32 bits of a register are divided among columns.
enum class Packing { bf16, f16, tf32, s8, u8, bits };

/// The place of something that a lane holds.
struct Cell {
  unsigned row;
  unsigned col;  ///< Counts words in A and B, and sums in C.
};

// For register `i` of a lane. `halves` is 2 where A has 16 rows, and 1 where it has 8.
constexpr Cell a_cell(unsigned lane, unsigned i, unsigned halves) {
  return {lane / 4 + i % halves * 8, lane % 4 + i / halves * 4};
}
constexpr Cell b_cell(unsigned lane, unsigned i) { return {lane / 4, lane % 4 + i * 4}; }
constexpr Cell c_cell(unsigned lane, unsigned i) {
  return {lane / 4 + i / 2 * 8, lane % 4 * 2 + i % 2};
}

/// For ldmatrix. The row is the lane that names it.
constexpr Cell matrix_cell(unsigned lane, unsigned i) { return {lane / 4 + i * 8, lane % 4}; }

/// One lane's part in an mma.
struct MmaLane {
  Packing a_packing;
  Packing b_packing;
  unsigned halves;
  unsigned b_registers;  ///< 2 for rows of 32 bytes, 1 for rows of 16.
  const std::uint32_t* a;
  const std::uint32_t* b;
  void* c;  ///< Floats for the float types, and otherwise ints.
};

void mma(MmaLane lane);

}  // namespace bitmill::harness
