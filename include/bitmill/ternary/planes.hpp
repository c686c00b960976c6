// Trits as two bit planes, and the rule that makes them from floats.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/core/rows.hpp"

namespace bitmill {

/// Two row-major arrays of ceil(cols / 32) words a row. Element i of a row is bit i % 32 of word
/// i / 32; it is set in at most one of them, and padding bits in neither.
struct PlanesView {
  std::span<const std::uint32_t> plus;
  std::span<const std::uint32_t> minus;
  std::size_t rows = 0;
  std::size_t cols = 0;
};

namespace detail {

inline constexpr std::size_t word_trits = 32;

constexpr std::size_t words_for(std::size_t cols) { return ceil_div(cols, word_trits); }

/// With these, a loop that builds a word bit by bit needs no shifts, and vectorizes.
inline constexpr auto single_bits = [] {
  std::array<std::uint32_t, word_trits> bits{};
  for (std::size_t i = 0; i < word_trits; ++i) bits[i] = 1U << i;
  return bits;
}();

/// Thirty-two trits.
struct TritWord {
  std::uint32_t plus = 0;
  std::uint32_t minus = 0;

  constexpr std::uint32_t nonzero() const { return plus | minus; }
  constexpr int operator[](std::size_t i) const {
    return static_cast<int>((plus >> i) & 1) - static_cast<int>((minus >> i) & 1);
  }
};

inline TritWord word_of(const PlanesView& planes, std::size_t row, std::size_t word) {
  const std::size_t at = row * words_for(planes.cols) + word;
  return {read<std::uint32_t>(planes.plus.data() + at),
          read<std::uint32_t>(planes.minus.data() + at)};
}

/// Checks the shape and the sizes of planes that messages call `what`.
inline Status check_plane_sizes(std::string_view what, const PlanesView& planes) {
  if (Status shape = check_shape(what, planes.rows, planes.cols, max_cols); !shape.ok())
    return shape;
  const std::uint64_t words = std::uint64_t{planes.rows} * words_for(planes.cols);
  if (planes.plus.size() == words && planes.minus.size() == words) return {};
  return invalid_argument(what, " is ", planes.rows, " x ", planes.cols, " and needs ", words,
                          " words in each plane, got ", planes.plus.size(), " and ",
                          planes.minus.size());
}

inline Status check_planes(std::string_view what, const PlanesView& planes) {
  if (Status sizes = check_plane_sizes(what, planes); !sizes.ok()) return sizes;
  const std::size_t words = words_for(planes.cols);
  for (std::size_t row = 0; row < planes.rows && words != 0; ++row) {
    if (planes.cols % word_trits != 0 &&
        word_of(planes, row, words - 1).nonzero() >> (planes.cols % word_trits) != 0) {
      return invalid_argument("row ", row, " of ", what, " has padding bits set past its ",
                              planes.cols, " columns");
    }
    for (std::size_t j = 0; j < words; ++j) {
      const TritWord word = word_of(planes, row, j);
      if (const std::uint32_t both = word.plus & word.minus; both != 0) {
        return invalid_argument("the planes of ", what, " overlap at row ", row, ", column ",
                                j * word_trits + static_cast<std::size_t>(std::countr_zero(both)));
      }
    }
  }
  return {};
}

/// The `word`th 32 floats of a row, with zeros past its end.
inline std::array<float, word_trits> float_word(const std::byte* row, std::size_t cols,
                                                std::size_t word) {
  std::array<float, word_trits> values{};
  const std::size_t count = cols - word * word_trits;
  if (count >= word_trits) return read<decltype(values)>(row + word * sizeof(values));
  std::memcpy(values.data(), row + word * sizeof(values), count * sizeof(float));
  return values;
}

/// Calls `emit(word, TritWord)` along a row of floats, and returns its scale: the mean magnitude of
/// the values beyond the threshold, or 1 where there are none. A NaN or infinity is always beyond,
/// and makes the scale non-finite.
///
/// It has no branches and keeps eight sums in a fixed order, so that it vectorizes as it stands.
template <class Emit>
float ternarize(const std::byte* row, std::size_t cols, float threshold, const Emit& emit) {
  const auto limit = static_cast<std::int32_t>(magnitude_bits(threshold));
  std::array<double, 8> sums{};
  std::size_t survivors = 0;

  for (std::size_t word = 0; word < words_for(cols); ++word) {
    const auto values =
        std::bit_cast<std::array<std::uint32_t, word_trits>>(float_word(row, cols, word));
    std::array<float, word_trits> kept;
    std::uint32_t nonzero = 0;
    std::uint32_t negative = 0;
    std::uint32_t count = 0;
    for (std::size_t i = 0; i < word_trits; ++i) {
      const std::uint32_t magnitude = values[i] & ~float_sign;
      const std::uint32_t beyond = static_cast<std::int32_t>(magnitude) > limit ? ~0U : 0U;
      kept[i] = std::bit_cast<float>(magnitude & beyond);
      nonzero |= single_bits[i] & beyond;
      negative |= single_bits[i] & (0U - (values[i] >> 31));
      count -= beyond;
    }
    for (std::size_t i = 0; i < 8; ++i) {
      sums[i] +=
          (double{kept[i]} + double{kept[i + 8]}) + (double{kept[i + 16]} + double{kept[i + 24]});
    }
    survivors += count;
    emit(word, TritWord{nonzero & ~negative, nonzero & negative});
  }

  double sum = 0;
  for (const double part : sums) sum += part;
  return survivors == 0 ? 1.0F : static_cast<float>(sum / static_cast<double>(survivors));
}

}  // namespace detail
}  // namespace bitmill
