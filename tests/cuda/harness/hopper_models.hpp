// Bulk copies and wgmma, which run on beside the threads that start them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace bitmill::harness {

void begin_hopper_block();
bool has_bulk_copies_under_way();

std::uint32_t shared_address(const void* pointer);

void prepare_landing(void* landing);
void copy_bulk(void* to, const void* from, unsigned bytes, void* landing);
void wait_landing(void* landing, unsigned parity);

/// Where in shared memory wgmma finds the first or second 16 bytes of a row of B, by PTX's rules
/// for a descriptor with a swizzle of 128 bytes.
constexpr std::size_t described_chunk(std::uint64_t descriptor, std::size_t row,
                                      std::size_t chunk) {
  if (descriptor >> 62 != 1) return SIZE_MAX / 2;  // another swizzle, which the model lacks
  const std::size_t start = (descriptor & 0x3FFF) * 16;
  const std::size_t eight_rows = (descriptor >> 32 & 0x3FFF) * 16;
  const std::size_t plain = start + row / 8 * eight_rows + row % 8 * 128 + 16 * chunk;
  return plain ^ (plain >> 7 & 7) << 4;
}

/// One lane's part in a wgmma. The four warps of a group share nothing but B, so each runs alone.
struct WgmmaLane {
  float* sums;
  unsigned columns;
  std::array<std::uint32_t, 4> a;
  std::uint64_t b;
};

void wgmma(const WgmmaLane& lane);
void commit_wgmma();
void wait_wgmma(std::size_t pending);

}  // namespace bitmill::harness
