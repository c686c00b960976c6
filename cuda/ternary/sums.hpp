// A warp's sums for a band of weights, on each kind of arithmetic. All of them offer:
//
//   add(...)     multiplies cells by tokens
//   settle()     makes the sums plain integers or floats, whole in the lanes that own them
//   at(pair, side), token(pair), owns(pair)
//                a lane holds `pairs` pairs of sums, each for its two rows and one token
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "ternary/cells.hpp"
#include "ternary/tokens.hpp"

namespace bitmill::detail::cu::ternary {

template <Encoding E>
using SumOf = std::conditional_t<E == Encoding::planes || E == Encoding::bytes, int, float>;

/// The tiles of K that a cell holds.
using Places = Vec<u32, cell_tiles>;

BITMILL_DEVICE int dot_bytes(u32 a, u32 b, int sum) {
  return ptx::dp4a<std::int8_t, std::int8_t>(a, b, sum);
}

/// Sums on CUDA cores, where four lanes hold parts of each.
template <Encoding E, unsigned Tokens>
class LaneSums {
 public:
  using Sum = SumOf<E>;
  static constexpr unsigned pairs = Tokens;

  BITMILL_DEVICE Sum& at(unsigned pair, unsigned side) { return sums_[pair][side]; }
  static BITMILL_DEVICE unsigned token(unsigned pair) { return pair; }
  static BITMILL_DEVICE bool owns(unsigned pair) {
    return pair / tile_pieces == ptx::lane() % tile_pieces;
  }

  BITMILL_DEVICE void settle() {
    BITMILL_DEVICE_UNROLL
    for (auto& pair : sums_) {
      BITMILL_DEVICE_UNROLL
      for (Sum& sum : pair) sum = warp_sum<tile_pieces>(sum);
    }
  }

 private:
  Sum sums_[Tokens][2] = {};
};

/// Tiles on CUDA cores: popc or dp4a.
template <Encoding E, unsigned Tokens>
class CoreSums : public LaneSums<E, Tokens> {
 public:
  BITMILL_DEVICE void add(const LaneCell& cell, const Places& places, const std::byte* tokens) {
    constexpr unsigned token_step = tile_pieces * piece_bytes(E);
    tokens += ptx::lane() % tile_pieces * piece_bytes(E);
    BITMILL_DEVICE_UNROLL
    for (unsigned token = 0; token < Tokens; ++token) {
      if constexpr (E == Encoding::planes) {
        const unsigned at = places[0] / cell_tiles;
        add_planes(token, cell,
                   tokens + (at / 2 * Tokens + token) * token_step + at % 2 * sizeof(u32));
      } else {
        BITMILL_DEVICE_UNROLL
        for (unsigned tile = 0; tile < cell_tiles; ++tile)
          add_tile(token, cell[tile], tokens + (places[tile] * Tokens + token) * token_step);
      }
    }
  }

  BITMILL_DEVICE void settle() {
    if constexpr (E == Encoding::bytes) {
      BITMILL_DEVICE_UNROLL
      for (unsigned i = 0; i < 2 * Tokens; ++i) this->at(i / 2, i % 2) >>= byte_trit_shift;
    }
    LaneSums<E, Tokens>::settle();
  }

 private:
  BITMILL_DEVICE void add_planes(unsigned token, const LaneCell& cell, const std::byte* piece) {
    const Planes x{ptx::load<u32>(piece + offsetof(PlanePair, nonzero)),
                   ptx::load<u32>(piece + offsetof(PlanePair, minus))};
    BITMILL_DEVICE_UNROLL
    for (unsigned side = 0; side < 2; ++side) {
      const Planes w = trit_planes(cell, side);
      const u32 both = w.nonzero & x.nonzero;
      this->at(token, side) += ptx::popc(both) - 2 * ptx::popc(both & (w.minus ^ x.minus));
    }
  }

  BITMILL_DEVICE void add_tile(unsigned token, u32 tile, const std::byte* piece) {
    const auto x = ptx::load<Vec<u32, 2>>(piece);
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 4; ++i) {
      int& sum = this->at(token, i % 2);
      sum = dot_bytes(trit_bytes(tile, i % 2, i / 2), x[i / 2], sum);
    }
  }
};

/// Index lists: each entry adds or subtracts one column of the tokens, which is one load.
template <Encoding E, unsigned Tokens>
class ListSums : public LaneSums<E, Tokens> {
 public:
  BITMILL_DEVICE void add(const LaneCell& cell, u32 first_column, const std::byte* tokens) {
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 2 * cell_tiles; ++i) {
      const u32 entry = i % 2 == 0 ? cell[i / 2] << 16 : cell[i / 2];  // in the top half
      add_column(i / cell_tiles, entry, tokens, first_column + (entry >> 16) % segment_cols);
    }
  }

 private:
  BITMILL_DEVICE void add_column(unsigned side, u32 entry, const std::byte* tokens, u32 column) {
    const u32 byte = static_cast<u32>(static_cast<int>(entry) >> 30) & 0xFF;
    const auto twice = std::bit_cast<float>(trit_float(entry, 30));
    if constexpr (Tokens == 1 && E == Encoding::bytes) {
      int& sum = this->at(0, side);
      sum = dot_bytes(byte << (8 * (column % 4)), ptx::load<u32>(tokens + column / 4 * 4), sum);
    } else if constexpr (Tokens == 1) {
      float& sum = this->at(0, side);
      sum = ptx::fma(twice, ptx::load<float>(tokens + column * sizeof(float)), sum);
    } else {
      static_assert(Tokens * bits_of(E) == 128);
      const auto x = ptx::load<Vec<u32, 4>>(tokens + column * sizeof(Vec<u32, 4>));
      BITMILL_DEVICE_UNROLL
      for (unsigned token = 0; token < Tokens; ++token) {
        auto& sum = this->at(token, side);
        if constexpr (E == Encoding::bytes) {
          sum = dot_bytes(byte << (8 * (token % 4)), x[token / 4], sum);
        } else {
          sum = ptx::fma(twice, ptx::half_to_float(x[token / 2] >> (16 * (token % 2))), sum);
        }
      }
    }
  }
};

/// Sums as an mma leaves them: the weights are its 16 rows, and eight tokens its 8 columns.
template <class S, unsigned Count>
class MmaSums {
 public:
  using Sum = S;
  static constexpr unsigned pairs = 2 * Count;

  BITMILL_DEVICE Sum& at(unsigned pair, unsigned side) {
    return sums_[pair / 2][2 * side + pair % 2];
  }
  static BITMILL_DEVICE unsigned token(unsigned pair) {
    return pair / 2 * mma_tokens + 2 * (ptx::lane() % tile_pieces) + pair % 2;
  }
  static BITMILL_DEVICE bool owns(unsigned /*pair*/) { return true; }

 protected:
  BITMILL_DEVICE Vec<Sum, 4>& fragment(unsigned i) { return sums_[i]; }

 private:
  Vec<Sum, 4> sums_[Count] = {};
};

/// The weights of a tile's first or second f16 mma.
BITMILL_DEVICE Vec<u32, 4> half_operand(u32 tile, unsigned half) {
  return {trit_halves(tile, 0, half, 0), trit_halves(tile, 1, half, 0),
          trit_halves(tile, 0, half, 1), trit_halves(tile, 1, half, 1)};
}

/// One or two tokens of floats on f16 tensor cores, at a third of the instructions that CUDA cores
/// need. Columns 2t and 2t + 1 of the mma are the two halves of token t % Tokens, so that every
/// lane ends with both.
template <unsigned Tokens>
class SplitSums {
 public:
  using Sum = float;
  static constexpr unsigned pairs = 1;

  BITMILL_DEVICE float& at(unsigned /*pair*/, unsigned side) { return sums_[0][2 * side]; }
  static BITMILL_DEVICE unsigned token(unsigned /*pair*/) { return ptx::lane() % Tokens; }
  static BITMILL_DEVICE bool owns(unsigned /*pair*/) { return ptx::lane() % tile_pieces < Tokens; }

  BITMILL_DEVICE void add(const LaneCell& cell, const Places& places, const std::byte* tokens) {
    constexpr unsigned piece = piece_bytes(Encoding::two_halves);
    const unsigned column = ptx::lane() / tile_pieces;
    tokens += (column / 2 % Tokens * tile_pieces + ptx::lane() % tile_pieces) * piece +
              column % 2 * (piece / 2);
    BITMILL_DEVICE_UNROLL
    for (unsigned tile = 0; tile < cell_tiles; ++tile) {
      const auto x = ptx::load<Vec<u32, 4>>(tokens + places[tile] * Tokens * tile_pieces * piece);
      mma_half(sums_[0], half_operand(cell[tile], 0), {x[0], x[1]});
      mma_half(sums_[1], half_operand(cell[tile], 1), {x[2], x[3]});
    }
  }

  BITMILL_DEVICE void settle() {
    BITMILL_DEVICE_UNROLL
    for (unsigned c = 0; c < 4; c += 2)
      sums_[0][c] = (sums_[0][c] + sums_[1][c]) + (sums_[0][c + 1] + sums_[1][c + 1]);
  }

 private:
  Vec<float, 4> sums_[2] = {};  ///< Two, so that an mma need not wait for the one before.
};

/// Tiles on int8 or f16 tensor cores.
template <Encoding E, unsigned Count>
class TensorSums : public MmaSums<SumOf<E>, Count> {
 public:
  using Pieces = Vec<u32, piece_bytes(E) / sizeof(u32)>[Count];

  /// A lane's piece of one tile for each of the warp's tokens, which are in a group of `Tokens`.
  template <unsigned Tokens>
  static BITMILL_DEVICE void load(Pieces& pieces, const std::byte* tokens, unsigned place) {
    tokens += (place * Tokens * tile_pieces + ptx::lane()) * piece_bytes(E);
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < Count; ++i)
      pieces[i] = ptx::load<std::remove_extent_t<Pieces>>(tokens + i * warp_lanes * piece_bytes(E));
  }

  BITMILL_DEVICE void add(u32 tile, const Pieces& x) {
    if constexpr (E == Encoding::bytes) {
      const Vec<u32, 4> w{trit_bytes(tile, 0, 0), trit_bytes(tile, 1, 0), trit_bytes(tile, 0, 1),
                          trit_bytes(tile, 1, 1)};
      BITMILL_DEVICE_UNROLL
      for (unsigned i = 0; i < Count; ++i)
        mma_int8<std::int8_t, std::int8_t>(this->fragment(i), w, x[i]);
    } else {
      BITMILL_DEVICE_UNROLL
      for (unsigned half = 0; half < 2; ++half) {
        const Vec<u32, 4> w = half_operand(tile, half);
        BITMILL_DEVICE_UNROLL
        for (unsigned i = 0; i < Count; ++i)
          mma_half(this->fragment(i), w, {x[i][2 * half], x[i][2 * half + 1]});
      }
    }
  }

  BITMILL_DEVICE void settle() {
    if constexpr (E == Encoding::bytes) {
      BITMILL_DEVICE_UNROLL
      for (unsigned i = 0; i < 4 * Count; ++i) this->at(i / 2, i % 2) >>= byte_trit_shift;
    }
  }
};

/// The planes of two cells, as operands of a 1-bit mma.
template <unsigned Words>
struct BitOperand {
  Vec<u32, Words> nonzero;
  Vec<u32, Words> plus;
  Vec<u32, Words> minus;

  BITMILL_DEVICE void set(unsigned i, Planes planes) {
    nonzero[i] = planes.nonzero;
    plus[i] = planes.nonzero & ~planes.minus;
    minus[i] = planes.minus;
  }
};

/// Pairs of cells on 1-bit tensor cores. The sum is the pairs of non-zeros less twice those whose
/// signs differ, which takes three mma where agreements less disagreements take four.
template <unsigned Count>
class BitSums : public MmaSums<int, Count> {
 public:
  BITMILL_DEVICE void add(unsigned i, const BitOperand<4>& w, const BitOperand<2>& x) {
    ptx::mma_and_popc(opposed_[i], w.plus, x.minus);
    ptx::mma_and_popc(this->fragment(i), w.nonzero, x.nonzero);
    ptx::mma_and_popc(opposed_[i], w.minus, x.plus);
  }

  BITMILL_DEVICE void settle() {
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < 4 * Count; ++i)
      this->fragment(i / 4)[i % 4] -= 2 * opposed_[i / 4][i % 4];
  }

 private:
  Vec<int, 4> opposed_[Count] = {};
};

}  // namespace bitmill::detail::cu::ternary
