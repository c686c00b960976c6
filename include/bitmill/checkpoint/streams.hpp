// A stream has code i at bit i * bits, lowest bit first, across bytes and words.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/bytes.hpp"

namespace bitmill::detail::checkpoint {

struct Stream {
  const std::byte* data;
  std::size_t bits;        ///< Of a code, from 1 to 8.
  std::size_t stride = 4;  ///< From one word to the next. Down a column, it is the length of a row.
  bool padded = false;     ///< Whether each word ends in zeros, so that no code straddles two.

  std::uint8_t operator[](std::size_t index) const {
    const std::size_t bit =
        padded ? index / (32 / bits) * 32 + index % (32 / bits) * bits : index * bits;
    unsigned both = byte(bit / 8);
    if (bit % 8 + bits > 8) both |= byte(bit / 8 + 1) << 8;
    return static_cast<std::uint8_t>(both >> bit % 8 & ((1U << bits) - 1));
  }

  void unpack(std::size_t count, std::uint8_t* to) const {
    constexpr std::array by_bits{unpack_runs<1>, unpack_runs<2>, unpack_runs<3>, unpack_runs<4>,
                                 unpack_runs<5>, unpack_runs<6>, unpack_runs<7>, unpack_runs<8>};
    const std::size_t runs = padded ? 0 : count / 32;
    by_bits[bits - 1](data, stride, runs, to);
    for (std::size_t i = 32 * runs; i < count; ++i) to[i] = (*this)[i];
  }

 private:
  unsigned byte(std::size_t index) const {
    return read<std::uint8_t>(data + index / 4 * stride + index % 4);
  }

  /// Eight codes of `Bits` bytes move apart in three steps, each of which halves their groups.
  template <std::size_t Bits>
  static std::uint64_t spread(std::uint64_t codes) {
    constexpr std::uint64_t four = (std::uint64_t{1} << 4 * Bits) - 1;
    constexpr std::uint64_t two = ((std::uint64_t{1} << 2 * Bits) - 1) * 0x1'0000'0001;
    constexpr std::uint64_t one = ((std::uint64_t{1} << Bits) - 1) * 0x1'0001'0001'0001;
    codes = (codes & four) | (codes >> 4 * Bits & four) << 32;
    codes = (codes & two) | (codes >> 2 * Bits & two) << 16;
    return (codes & one) | (codes >> Bits & one) << 8;
  }

  /// A run of 32 codes fills whole words.
  template <std::size_t Bits>
  static void unpack_runs(const std::byte* from, std::size_t step, std::size_t runs,
                          std::uint8_t* to) {
    for (std::size_t run = 0; run < runs; ++run) {
      std::array<std::uint32_t, Bits + 1> words{};
      BITMILL_UNROLL
      for (std::size_t i = 0; i < Bits; ++i)
        words[i] = read<std::uint32_t>(from + (run * Bits + i) * step);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        const std::size_t word = i * Bits / 4;
        const std::uint64_t codes =
            (words[word] | std::uint64_t{words[word + 1]} << 32) >> i * Bits % 4 * 8;
        write(to + 32 * run + 8 * i, spread<Bits>(codes));
      }
    }
  }
};

}  // namespace bitmill::detail::checkpoint
