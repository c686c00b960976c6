// The seam between the ternary loops and the ternary kernels.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "bitmill/cpu/kernel_set.hpp"
#include "bitmill/cpu/matmul_options.hpp"
#include "bitmill/ternary/index_lists.hpp"
#include "bitmill/ternary/trit_matrix.hpp"

namespace bitmill::detail {

/// How the kernels read a token: as an array of float, ByteWord or BitWord.
enum class TokenForm { floats, bytes, bits };

/// 32 activations as signed bytes. Cells hold each trit plus one, and the sum takes that one out.
struct ByteWord {
  std::uint32_t codes[8];
  std::int32_t sum;

  static constexpr ByteWord from(TritWord trits) {
    ByteWord word{};
    std::uint32_t ones_up = 0;
    for (int step = 0; step < 8; ++step) {
      const std::uint32_t plus = nibble_to_bytes(trits.plus >> (4 * step));
      const std::uint32_t minus = nibble_to_bytes(trits.minus >> (4 * step));
      word.codes[step] = plus | (minus * 0xFF);
      ones_up += 0x01010101 + plus - minus;
    }
    word.sum = static_cast<std::int32_t>((ones_up * 0x01010101) >> 24) - 32;
    return word;
  }
};

/// 32 ternary activations, with their bits in the order that a cell's have.
struct BitWord {
  std::uint32_t zero;
  std::uint32_t minus;

  static constexpr BitWord from(TritWord trits) {
    const auto reorder = [](std::uint32_t bits) {
      return spread_half(bits) | (spread_half(bits >> 16) << 1);
    };
    return {reorder(~trits.nonzero()), reorder(trits.minus)};
  }
};

constexpr std::size_t word_bytes(TokenForm form) {
  return form == TokenForm::floats  ? word_trits * sizeof(float)
         : form == TokenForm::bytes ? sizeof(ByteWord)
                                    : sizeof(BitWord);
}

inline constexpr std::array<std::uint8_t, 16> nibble_bit_counts{0, 1, 1, 2, 1, 2, 2, 3,
                                                                1, 2, 2, 3, 2, 3, 3, 4};

/// A cell to multiply: where it lies in its band, and where its word lies in a token.
struct Visit {
  std::size_t cell;
  std::size_t word;
};

/// Some cells of a band: all in a range of words, or those that are not empty.
struct TritBand {
  const std::byte* start;
  const Visit* visits;
  std::size_t count;
  /// At each visit the kernel prefetches the cell of the same number from these.
  std::uintptr_t ahead_start;
  const Visit* ahead_visits;
};

/// Adds to `sums`, which is [token][band_height]: floats where the tokens are, else 32-bit
/// integers.
using MultiplyTrits = void(const TritBand& band, const std::byte* panel,
                           const std::byte* const* tokens, float* sums);

/// The same from index lists. `columns` is [k][width] floats, and `sums` is [band_height][width].
using MultiplyLists = void(BandLists lists, const float* columns, float* sums);

/// One policy's kernels, for one instruction set and one form of tokens.
struct TritKernels {
  TokenForm form;
  /// Rounds a token to `int8`, and returns its scale.
  float (*round)(const std::byte* x, std::size_t cols, ByteWord* token) = nullptr;
  /// For tokens that stay floats: 1, or NaN where one is not finite.
  float (*inspect)(const std::byte* x, std::size_t cols) = nullptr;

  // As in KernelSet.
  Method<MultiplyTrits> fused{};
  std::size_t fused_limit = 0;
  Method<MultiplyTrits> from_panel{};
  void (*unpack)(const TritBand& band, std::byte* panel) = nullptr;
  std::size_t panel_cell_bytes = 0;

  // For index lists. Their tile widths count vectors of `lanes` tokens.
  std::size_t lanes = 0;
  Method<MultiplyLists> from_lists{};
  /// Writes `cols` columns of `lanes` tokens to `columns`, which is [k][width].
  void (*transpose)(const std::byte* const* tokens, std::size_t cols, std::size_t width,
                    float* columns) = nullptr;
};

}  // namespace bitmill::detail
