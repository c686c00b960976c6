// X as records of 8-bit codes. One kernel serves every format, since it takes little time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/gpu/blocks_plan.hpp"
#include "kernel.hpp"
#include "matrices.hpp"

namespace bitmill::detail::cu::blocks {

inline constexpr unsigned round_threads = 128;
inline constexpr unsigned round_columns = 8 * round_threads;

struct RoundArgs {
  Input x;
  UnitShape shape;
  unsigned units;
  unsigned terms;
  std::byte* records;
  std::size_t token_pitch;
  std::size_t unit_pitch;
};

/// The bits of the largest magnitude among `lanes` threads; a NaN is larger than any number.
BITMILL_DEVICE u32 largest_magnitude(const Vec<float, 8>& x, unsigned lanes) {
  u32 most = 0;
  const auto take = [&](u32 bits) { most = bits > most ? bits : most; };
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < 8; ++i) take(magnitude_bits(x[i]));
  for (unsigned mask = 1; mask < lanes; mask *= 2) take(ptx::shuffle_xor(most, mask));
  return most;
}

/// A block's scale, and what turns its values into codes.
struct Step {
  float scale;
  float inverse;
};

/// As on the CPU, a tiny block counts as zero, and one that is not finite marks its row of Y with a
/// NaN. An `exact` step is a power of two, so that what rounding leaves over is exact too.
BITMILL_DEVICE Step step_for(u32 largest, bool exact) {
  constexpr u32 least = magnitude_bits(tiny);
  if (largest >= float_infinity) return {std::bit_cast<float>(largest | 0x40'0000U), 0};
  if (largest < least) return {0, 0};
  if (!exact) return {std::bit_cast<float>(largest) / 127, 127 / std::bit_cast<float>(largest)};
  // The sum carries into the exponent just where the largest would exceed 127 steps.
  const u32 exponent = ((largest + 0x1'FFFF) >> 23) - 6;
  return {std::bit_cast<float>(exponent << 23), std::bit_cast<float>((254 - exponent) << 23)};
}

/// Writes one thread's part of a record: codes k to k + 7, and what the block or span that opens
/// there needs. `sum` is that of the span's codes.
BITMILL_DEVICE void write_record(std::byte* record, const UnitShape& shape, unsigned k,
                                 const Vec<std::int8_t, 8>& codes, float scale, int sum) {
  if (shape.interleave == 1) {
    ptx::store(record + k, codes);
  } else {
    const unsigned run = k % (4 * shape.interleave);
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 8; ++i)
      ptx::store(record + k - run + position_of(run + i, shape.interleave), codes[i]);
  }
  if (k % shape.span_weights != 0) return;

  const unsigned block = k / shape.block_weights;
  const unsigned group = k % shape.block_weights / shape.span_weights;
  if (group == 0) ptx::store(record + shape.record.scales + 4 * block, scale);
  if (shape.zero != 0)
    ptx::store(record + shape.record.starts + k / shape.span_weights * 4, -shape.zero * sum);
  if (shape.offset && shape.grouped) {
    std::byte* high = record + shape.record.sums + 32 * block + group;
    ptx::store(high, static_cast<std::int8_t>(sum >> 7));
    ptx::store(high + 16, static_cast<std::int8_t>(sum & 127));
  } else if (shape.offset) {
    ptx::store(record + shape.record.sums + 4 * block, static_cast<float>(sum));
  }
}

/// The grid's x counts rows of X. Each further term rounds what the terms before it left over.
static __global__ void __launch_bounds__(round_threads) blocks_round(const RoundArgs args) {
  const UnitShape& shape = args.shape;
  const unsigned k = (ptx::block_y() * round_threads + ptx::thread()) * 8;
  const unsigned unit = k / shape.weights;
  Vec<float, 8> x = args.x.load8(ptx::block_x(), k);

  BITMILL_DEVICE_NO_UNROLL
  for (unsigned term = 0; term < args.terms; ++term) {
    const Step step = step_for(largest_magnitude(x, shape.block_weights / 8), args.terms > 1);
    Vec<std::int8_t, 8> codes;
    int sum = 0;
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 8; ++i) {
      const int code = ptx::round_to_int(x[i] * step.inverse);
      codes[i] = static_cast<std::int8_t>(code);
      sum += code;
      x[i] = ptx::fma(static_cast<float>(-code), step.scale, x[i]);
    }
    for (unsigned mask = 1; mask < shape.span_weights / 8; mask *= 2)
      sum += ptx::shuffle_xor(sum, mask);

    if (unit >= args.units) continue;
    const std::size_t token = std::size_t{ptx::block_x()} * args.terms + term;
    write_record(args.records + token * args.token_pitch + unit * args.unit_pitch, shape,
                 k % shape.weights, codes, step.scale, sum);
  }
}

}  // namespace bitmill::detail::cu::blocks
