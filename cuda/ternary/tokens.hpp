// Rounding rows of X into the forms that the ternary kernels read.
//
// A piece is eight consecutive k of a token: what a lane needs for one tile. A group is the tokens
// of one block. They are interleaved, so that a warp's load is contiguous:
//
//   [group][tile][token][piece]            bytes, halves and two halves
//   [group][pair of cells][token][piece]   planes, where a PlanePair has a piece of eight tiles
//   [group][k][token]                      for index lists
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "bitmill/core/half.hpp"
#include "bitmill/formats/rounding.hpp"
#include "kernel.hpp"
#include "ternary/cells.hpp"
#include "ternary/survivors.hpp"

namespace bitmill::detail::cu::ternary {

/// X, and how to round it.
struct Rounding {
  Input x;
  unsigned cells;  ///< Tokens are padded with zeros to so many.
  bool to_trits;
  float threshold;
};

using Piece = Vec<float, piece_cols>;

struct alignas(16) PlanePair {
  Vec<u32, 2> nonzero;
  Vec<u32, 2> minus;
};

constexpr unsigned piece_bytes(Encoding encoding) {
  return encoding == Encoding::planes ? sizeof(PlanePair) : piece_cols * bits_of(encoding) / 8;
}

/// A thread's token and where it goes. A block rounds `team` tokens at once, a power of two of
/// them.
struct Token {
  std::size_t row;
  std::byte* group_data;
  float* scale;
  unsigned group;
  unsigned member;
  unsigned team;
  bool by_column;

  template <Encoding E>
  BITMILL_DEVICE std::byte* piece(unsigned number) const {
    constexpr unsigned tiles = E == Encoding::planes ? 2 * cell_tiles : 1;
    const unsigned line = number / (tiles * tile_pieces) * group + member;
    return group_data + (line * tile_pieces + number % tile_pieces) * piece_bytes(E);
  }
};

/// Combines a value over the block's threads that have the same token, for the first `readers`.
template <class T, class Combine>
BITMILL_DEVICE T combine_token(T value, unsigned team, unsigned readers, std::byte* scratch,
                               Combine combine) {
  using Words = Vec<u32, sizeof(T) / 4>;
  for (unsigned distance = warp_lanes / 2; distance >= team; distance /= 2) {
    auto words = std::bit_cast<Words>(value);
    BITMILL_DEVICE_UNROLL
    for (u32& word : words.items) word = ptx::shuffle_xor(word, distance);
    value = combine(value, std::bit_cast<T>(words));
  }
  if (ptx::lane() < team)
    ptx::store(scratch + (ptx::warp() * team + ptx::lane()) * rounding_scratch_bytes, value);
  ptx::barrier();
  value = {};
  if (ptx::thread() >= readers) return value;
  for (unsigned at = ptx::lane() & (team - 1); at < ptx::threads() / warp_lanes * team; at += team)
    value = combine(value, ptx::load<T>(scratch + at * rounding_scratch_bytes));
  return value;
}

/// Input::fetch8 with its checks made once for a row, since every block of a fused kernel reads all
/// of X.
class RowReader {
 public:
  BITMILL_DEVICE RowReader(const Input& x, std::size_t row)
      : x_(x),
        row_(row),
        start_(x.data + row * x.stride),
        plain_(row < x.rows && x.alignment == 16 ? static_cast<unsigned>(x.cols) / piece_cols : 0) {
  }

  BITMILL_DEVICE RawValues fetch(unsigned number) const {
    if (number >= plain_) return x_.fetch8(row_, number * piece_cols);
    using Chunk = Vec<u32, 4>;
    const bool wide = x_.element == gpu::Element::f32;
    const std::byte* const from = start_ + number * (wide ? 32U : 16U);
    return {ptx::load<Chunk>(from), wide ? ptx::load<Chunk>(from + 16) : Chunk{}};
  }

 private:
  Input x_;
  std::size_t row_;
  const std::byte* start_;
  unsigned plain_;  // the pieces that are whole and aligned
};

/// Calls `visit(number, piece)` for the thread's share of its token, with `Batch` loads in flight.
/// Whole warps make each call.
template <unsigned Batch = 1, class Visit>
BITMILL_DEVICE void for_each_piece(const Rounding& from, const Token& token, Visit visit) {
  const unsigned pieces = from.cells * (cell_cols / piece_cols);
  const auto team_bits = static_cast<unsigned>(ptx::first_bit(token.team));
  const unsigned step = ptx::threads() >> team_bits;
  const RowReader reader(from.x, token.row);
  BITMILL_DEVICE_NO_UNROLL
  for (unsigned first = ptx::thread() >> team_bits; first < pieces; first += Batch * step) {
    RawValues raw[Batch];
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < Batch; ++i) raw[i] = reader.fetch(first + i * step);
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < Batch; ++i) {
      if (first + i * step < pieces) visit(first + i * step, raw[i].widen(from.x.element));
    }
  }
}

/// Stores a piece of bytes or halves, which `words` hold one after the other.
template <Encoding E, class Element, std::size_t Count>
BITMILL_DEVICE void store_piece(const Token& token, unsigned number, Vec<u32, Count> words) {
  if (!token.by_column) return ptx::store(token.piece<E>(number), words);
  constexpr unsigned per_word = piece_cols / Count;
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < piece_cols; ++i) {
    const unsigned at = (number * piece_cols + i) * token.group + token.member;
    ptx::store(token.group_data + at * sizeof(Element),
               static_cast<Element>(words[i / per_word] >> (i % per_word * bits_of(E))));
  }
}

/// One byte from each of `word(value)` for a piece's values. `Pick` is prmt's for the first two.
template <u32 Pick, class ToWord>
BITMILL_DEVICE Vec<u32, 2> gather_bytes(const Piece& piece, ToWord word) {
  const auto two = [&](unsigned i) { return ptx::prmt(word(piece[i]), word(piece[i + 1]), Pick); };
  return {ptx::prmt(two(0), two(2), 0x5410), ptx::prmt(two(4), two(6), 0x5410)};
}

inline constexpr u32 pick_low_bytes = 0x40;
inline constexpr u32 pick_signs = 0xFB;

/// The four threads that hold a lane's pieces of a cell pool their bits. Bytes are 0 or 1 here.
BITMILL_DEVICE void store_planes(const Token& token, unsigned number, Vec<u32, 2> nonzero,
                                 Vec<u32, 2> minus) {
  const unsigned tile = number / tile_pieces % cell_tiles;
  const auto pool = [&](Vec<u32, 2> bytes) {
    u32 bits = bytes[0] << plane_bit(tile, 0) | bytes[1] << plane_bit(tile, 4);
    bits |= ptx::shuffle_xor(bits, tile_pieces * token.team);
    return bits | ptx::shuffle_xor(bits, 2 * tile_pieces * token.team);
  };
  const Planes planes{pool(nonzero), pool(minus)};
  if (tile != 0) return;
  std::byte* const to =
      token.piece<Encoding::planes>(number) + number / (tile_pieces * cell_tiles) % 2 * sizeof(u32);
  ptx::store(to + offsetof(PlanePair, nonzero), planes.nonzero);
  ptx::store(to + offsetof(PlanePair, minus), planes.minus);
}

// Each of these writes a token whose largest magnitude has the bits `largest`. It returns the scale
// to the block's first `team` threads.

template <Encoding E>
BITMILL_DEVICE float write_trits(const Rounding& from, const Token& token, u32 largest,
                                 std::byte* scratch) {
  Survivors own;
  for_each_piece(from, token, [&](unsigned number, const Piece& piece) {
    Piece kept;
    Vec<u32, 2> nonzero{};
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < piece_cols; ++i) {
      const bool beyond = ptx::abs(piece[i]) > from.threshold;
      kept[i] = beyond ? ptx::abs(piece[i]) : 0;
      if (beyond) nonzero[i / 4] |= 1U << (8 * (i % 4));
    }
    own.add(kept, ptx::popc(nonzero[0] | nonzero[1] << 1), largest);
    const auto signs =
        gather_bytes<pick_signs>(piece, [](float value) { return std::bit_cast<u32>(value); });
    const Vec<u32, 2> minus{signs[0] & nonzero[0], signs[1] & nonzero[1]};
    if constexpr (E == Encoding::planes) {
      store_planes(token, number, nonzero, minus);
    } else {
      const Vec<u32, 2> bytes{nonzero[0] + minus[0] * 0xFE, nonzero[1] + minus[1] * 0xFE};
      store_piece<E, std::uint8_t>(token, number, bytes);
    }
  });
  const Survivors all =
      combine_token(own, token.team, token.team, scratch, [](Survivors a, Survivors b) {
        return Survivors{a.total + b.total, a.count + b.count};
      });
  return all.mean(largest);
}

BITMILL_DEVICE float write_bytes(const Rounding& from, const Token& token, u32 largest) {
  constexpr float largest_code = 127;
  const auto top = std::bit_cast<float>(largest);
  const bool all_zero = top < tiny;
  const float inverse = all_zero ? 0 : largest_code / top;
  const auto code = [&](float x) { return static_cast<u32>(ptx::round_to_int(x * inverse)); };
  for_each_piece(from, token, [&](unsigned number, const Piece& piece) {
    store_piece<Encoding::bytes, std::uint8_t>(token, number,
                                               gather_bytes<pick_low_bytes>(piece, code));
  });
  return all_zero ? 0 : top / largest_code;
}

/// A power of two brings the largest magnitude to 2^14 or a little more, so that X keeps 11 bits
/// whatever its range. For an mma, halves go in the order of trit_halves().
template <Encoding E>
BITMILL_DEVICE float write_halves(const Rounding& from, const Token& token, u32 largest) {
  const int exponent = clamped_exponent(largest, -111, 127);
  const float factor = power_of_two(14 - exponent);
  for_each_piece(from, token, [&](unsigned number, const Piece& piece) {
    Vec<u32, 4> words;
    [[maybe_unused]] Vec<u32, 4> rests;
    const auto put = [&](unsigned word, float low, float high) {
      words[word] = ptx::pack_half(low * factor, high * factor);
      rests[word] = ptx::pack_half(low * factor - ptx::half_to_float(words[word]),
                                   high * factor - ptx::half_to_float(words[word] >> 16));
    };
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < piece_cols; i += 4) {
      put(i / 2, piece[i], token.by_column ? piece[i + 1] : piece[i + 2]);
      put(i / 2 + 1, token.by_column ? piece[i + 2] : piece[i + 1], piece[i + 3]);
    }
    if constexpr (E == Encoding::two_halves) {
      ptx::store(token.piece<E>(number), words);
      ptx::store(token.piece<E>(number) + sizeof(words), rests);
    } else {
      store_piece<E, std::uint16_t>(token, number, words);
    }
  });
  return power_of_two(exponent - 15);  // which also halves the doubled trits
}

/// Halved, since trits come doubled. For one token the columns' order is that of the pieces.
BITMILL_DEVICE void store_floats(const Token& token, unsigned number, const Piece& piece) {
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < piece_cols; i += 4) {
    ptx::store(token.piece<Encoding::floats>(number) + i * sizeof(float),
               Vec<float, 4>{piece[i] / 2, piece[i + 1] / 2, piece[i + 2] / 2, piece[i + 3] / 2});
  }
}

/// A whole block calls this. Skipped zeros and rounding would hide a NaN or an infinity, so the
/// token's scale carries it.
template <Encoding E>
BITMILL_DEVICE void round_token(const Rounding& from, const Token& token, std::byte* scratch) {
  const auto larger = [](u32 a, u32 b) { return a < b ? b : a; };
  u32 largest = 0;
  // Only this first pass waits for memory; the second finds X in L1.
  for_each_piece<2>(from, token, [&]([[maybe_unused]] unsigned number, const Piece& piece) {
    BITMILL_DEVICE_UNROLL
    for (const float value : piece.items) largest = larger(largest, magnitude_bits(value));
    if constexpr (E == Encoding::floats) store_floats(token, number, piece);
  });
  largest = combine_token(largest, token.team, ptx::threads(), scratch, larger);

  float scale = 1;
  if constexpr (E == Encoding::halves || E == Encoding::two_halves) {
    scale = write_halves<E>(from, token, largest);
  } else if constexpr (E != Encoding::floats) {
    scale = E == Encoding::planes || from.to_trits
                ? write_trits<E>(from, token, largest, scratch + sizeof(Survivors))
                : write_bytes(from, token, largest);
  }
  if (largest >= float_infinity) scale = std::bit_cast<float>(float_infinity | 0x40'0000);
  if (ptx::thread() < token.team) ptx::store(token.scale, scale);
}

}  // namespace bitmill::detail::cu::ternary
