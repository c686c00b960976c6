// The scale of a token of trits: the mean of the magnitudes beyond the threshold.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernel.hpp"

namespace bitmill::detail::cu::ternary {

/// Of the float whose magnitude has these bits.
BITMILL_DEVICE int clamped_exponent(u32 magnitude, int least, int most) {
  const int exponent = static_cast<int>(magnitude >> 23) - 127;
  return exponent < least ? least : exponent > most ? most : exponent;
}

/// The sum is in fixed point, 38 bits below the token's largest magnitude. So it is the same in any
/// order, and with it the scale in every kernel; and 2^24 terms cannot overflow it.
struct alignas(16) Survivors {
  std::uint64_t total = 0;
  std::uint64_t count = 0;

  /// Adding a large constant rounds a float to that constant's last place, and leaves the result in
  /// the low bits. Twice over, that converts at four times the rate of a cvt to 64 bits.
  template <std::size_t N>
  BITMILL_DEVICE void add(const Vec<float, N>& magnitudes, int nonzeros, u32 largest) {
    constexpr float coarse = 0x1.8p4F;  // whose last place is 2^-19
    constexpr float fine = 0x1.8p-15F;  // 2^-38
    const float factor = power_of_two(-exponent(largest));
    u32 high = 0;
    u32 low = 0;
    BITMILL_DEVICE_UNROLL
    for (const float magnitude : magnitudes.items) {
      const float rounded = ptx::fma(magnitude, factor, coarse);
      const float rest = ptx::fma(magnitude, factor, coarse - rounded);
      high += std::bit_cast<u32>(rounded) - std::bit_cast<u32>(coarse);
      low += std::bit_cast<u32>(rest + fine) - std::bit_cast<u32>(fine);
    }
    total += (std::uint64_t{high} << 19) + static_cast<std::uint64_t>(static_cast<int>(low));
    count += static_cast<u32>(nonzeros);
  }

  BITMILL_DEVICE float mean(u32 largest) const {
    if (count == 0) return 1;
    const double unit = 0x1p-38 * power_of_two(exponent(largest));
    return static_cast<float>(static_cast<double>(total) / static_cast<double>(count) * unit);
  }

 private:
  static BITMILL_DEVICE int exponent(u32 largest) { return clamped_exponent(largest, -126, 126); }
};

}  // namespace bitmill::detail::cu::ternary
