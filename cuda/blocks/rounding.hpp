// X as records of 8-bit codes. A thread takes eight activations, and its neighbours the rest of
// their block.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/gpu/blocks_shape.hpp"
#include "kernel.hpp"

namespace bitmill::detail::cu::blocks {

/// Adding this to a float below 2^22 leaves the nearest integer in the sum's low bits.
inline constexpr float float_bias = 0x1.8p23F;

/// Where the records of X go, and in what order.
struct Records {
  std::byte* data;
  std::size_t token_pitch;
  std::size_t unit_pitch;
  unsigned units;
  unsigned terms;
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

/// Rounds to nearest, ties to even, and leaves in `x` what the codes miss. The bias does
/// that several times as fast as a conversion.
BITMILL_DEVICE Vec<u32, 2> take_codes(Vec<float, 8>& x, const Step& step) {
  u32 bits[8];
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < 8; ++i) {
    const float biased = ptx::fma(x[i], step.inverse, 0) + float_bias;  // not fused with the sum
    bits[i] = std::bit_cast<u32>(biased);
    x[i] = ptx::fma(float_bias - biased, step.scale, x[i]);
  }
  const auto pair = [&](unsigned i) { return ptx::prmt(bits[i], bits[i + 1], 0x40); };
  return {ptx::prmt(pair(0), pair(2), 0x5410), ptx::prmt(pair(4), pair(6), 0x5410)};
}

/// Writes one thread's part of a record: codes k to k + 7, and what the block or span that opens
/// there needs. `sum` is that of the span's codes.
BITMILL_DEVICE void write_record(std::byte* record, const UnitShape& shape, unsigned k,
                                 const Vec<u32, 2>& codes, float scale, int sum) {
  if (shape.interleave == 1) {
    ptx::store(record + k, codes);
  } else {
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 8; ++i) {
      ptx::store(record + position_of(k + i, as_power_of_two(shape.interleave)),
                 static_cast<std::uint8_t>(codes[i / 4] >> (i % 4 * 8)));
    }
  }
  const unsigned span_weights = as_power_of_two(shape.span_weights);
  if (k % span_weights != 0) return;

  const unsigned block = k / as_power_of_two(shape.block_weights);
  const unsigned group = k % as_power_of_two(shape.block_weights) / span_weights;
  if (group == 0) ptx::store(record + shape.record.scales + 4 * block, scale);
  if (shape.zero != 0)
    ptx::store(record + shape.record.starts + k / span_weights * 4, -shape.zero * sum);
  if (shape.offset && shape.grouped) {
    std::byte* high = record + shape.record.sums + 32 * block + group;
    ptx::store(high, static_cast<std::int8_t>(sum >> 7));
    ptx::store(high + 16, static_cast<std::int8_t>(sum & 127));
  } else if (shape.offset) {
    ptx::store(record + shape.record.sums + 4 * block, static_cast<float>(sum));
  }
}

/// Rounds activations k to k + 7 of a row. Each further term rounds what those before it left over.
/// The whole warp must call it, with consecutive k.
BITMILL_DEVICE void round_eight(Vec<float, 8> x, std::size_t row, unsigned k,
                                const UnitShape& shape, const Records& to) {
  const unsigned unit = k / as_power_of_two(shape.weights);
  BITMILL_DEVICE_NO_UNROLL
  for (unsigned term = 0; term < to.terms; ++term) {
    const Step step = step_for(largest_magnitude(x, shape.block_weights / 8), to.terms > 1);
    const Vec<u32, 2> codes = take_codes(x, step);
    int sum = 0;
    BITMILL_DEVICE_UNROLL
    for (const u32 four : codes.items)
      sum = ptx::dp4a<std::int8_t, std::int8_t>(four, 0x01010101, sum);
    for (unsigned mask = 1; mask < shape.span_weights / 8; mask *= 2)
      sum += ptx::shuffle_xor(sum, mask);

    if (unit >= to.units) continue;
    write_record(to.data + (row * to.terms + term) * to.token_pitch + unit * to.unit_pitch, shape,
                 k % as_power_of_two(shape.weights), codes, step.scale, sum);
  }
}

/// One thread block rounds all of X. It goes through shared memory, because a thread that waited
/// for an ordinary load would also wait for those of W that it has issued since.
class StagedRounding {
 public:
  /// `memory` has room for X with rows of `cols` values, which are whole units.
  BITMILL_DEVICE StagedRounding(const Input& x, unsigned cols, std::byte* memory)
      : x_(x), cols_(cols), low_(memory), high_(memory + 2 * x.rows * cols) {}

  BITMILL_DEVICE void start() const {
    each([&](unsigned row, unsigned k, unsigned at) {
      if (k >= cols_) return;
      if (x_.alignment == 16 && k + 8 <= x_.cols) {
        const std::byte* from = x_.data + row * x_.stride + k * size_of(x_.element);
        ptx::copy_async(low_ + at, from);
        if (is_wide()) ptx::copy_async(high_ + at, from + 16);
      } else {
        const RawValues raw = x_.fetch8(row, k);
        ptx::store(low_ + at, raw.low);
        if (is_wide()) ptx::store(high_ + at, raw.high);
      }
    });
    ptx::commit_copies();
  }

  /// Once this thread's copies have landed. It reads no other's.
  BITMILL_DEVICE void finish(const UnitShape& shape, const Records& to) const {
    each([&](unsigned row, unsigned k, unsigned at) {
      RawValues raw{};
      if (k < cols_) raw.low = ptx::load<Vec<u32, 4>>(low_ + at);
      if (k < cols_ && is_wide()) raw.high = ptx::load<Vec<u32, 4>>(high_ + at);
      round_eight(raw.widen(x_.element), row, k, shape, to);
    });
  }

 private:
  BITMILL_DEVICE bool is_wide() const { return x_.element == gpu::Element::f32; }

  /// A warp's lanes stop together, so k may lie past the row.
  template <class Visit>
  BITMILL_DEVICE void each(Visit visit) const {
    BITMILL_DEVICE_NO_UNROLL
    for (unsigned row = 0; row < x_.rows; ++row) {
      BITMILL_DEVICE_NO_UNROLL
      for (unsigned k = 8 * ptx::thread(); k - 8 * ptx::lane() < cols_; k += 8 * ptx::threads())
        visit(row, k, 2 * (row * cols_ + k));
    }
  }

  const Input& x_;
  unsigned cols_;
  std::byte* low_;
  std::byte* high_;
};

}  // namespace bitmill::detail::cu::blocks
