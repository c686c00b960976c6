// NEON with its 8-bit matrix product, which multiplies two tokens by two rows over eight columns.
// Only the kernels that read a panel use it; the others are those of neon_dotprod.hpp.
#pragma once

#include "bitmill/cpu/isa/neon_dotprod.hpp"

namespace BITMILL_DETAIL::neon::dotprod::i8mm {

using PairTiles = std::index_sequence<1, 2, 4>;

/// Two quads of a panel, with each row's eight codes side by side and less their zero.
BITMILL_INLINE void pair_quads(Words& first, Words& second, int zero) {
  const Words zeros = splat_byte(static_cast<std::uint32_t>(zero));
  const Words fronts = sub_bytes(zip_fronts<32>(first, second), zeros);
  second = sub_bytes(zip_backs<32>(first, second), zeros);
  first = fronts;
}

/// The sums of a vector of rows with two tokens.
class PairSum {
 public:
  /// `first` and `second` are from pair_quads, and `x` has eight activations of each token.
  BITMILL_INLINE void add(Words first, Words second, uint32x4_t x) {
    constexpr std::uint32_t smmla = 0x4E80A400;
    fronts_ = {accumulate<smmla>(fronts_.low, x, first.low),
               accumulate<smmla>(fronts_.high, x, first.high)};
    backs_ = {accumulate<smmla>(backs_.low, x, second.low),
              accumulate<smmla>(backs_.high, x, second.high)};
  }

  BITMILL_INLINE Words of_token(std::size_t t) const {
    return t % 2 == 0 ? zip_fronts<64>(fronts_, backs_) : zip_backs<64>(fronts_, backs_);
  }

 private:
  Words fronts_ = splat(0U);
  Words backs_ = splat(0U);
};

/// Sums for a tile. An odd token is its own partner.
template <std::size_t Tokens>
struct PairTile {
  PairSum sums[(Tokens + 1) / 2][panel_vectors];

  /// Adds two quads. `codes(t)` finds a token's, and `word(quad, v)` those of the panel.
  BITMILL_INLINE void add(std::size_t quad, auto codes, auto word) {
    BITMILL_UNROLL
    for (std::size_t t = 0; t < Tokens; t += 2) {
      const uint32x4_t x = vcombine_u32(vld1_u32(codes(t) + quad),
                                        vld1_u32(codes((std::min)(t + 1, Tokens - 1)) + quad));
      BITMILL_UNROLL
      for (std::size_t v = 0; v < panel_vectors; ++v)
        sums[t / 2][v].add(word(quad, v), word(quad + 1, v), x);
    }
  }

  /// By [token][vector].
  BITMILL_INLINE Words operator[](std::size_t i) const {
    return sums[i / panel_vectors / 2][i % panel_vectors].of_token(i / panel_vectors);
  }
};

// Block formats

template <Format F>
void pair_codes(const MicroPanel& source, std::byte* panel) {
  auto* blocks = reinterpret_cast<CodeBlock<panel_shape<F>>*>(panel);
  for (std::size_t i = 0; i < source.cols / panel_shape<F>.weights * panel_vectors; ++i) {
    for (std::size_t quad = 0; quad < panel_shape<F>.quads(); quad += 2)
      pair_quads(blocks[i].words[quad], blocks[i].words[quad + 1], layout_of<F>.zero);
  }
}

template <CodeShape S, std::size_t Tokens>
void multiply_paired(const MicroPanel& source, const std::byte* panel,
                     const std::byte* const* tokens, float* sums) {
  constexpr std::size_t unrolled = (std::min)(S.run, std::size_t{8});
  constexpr std::size_t quads = S.quads();
  Prefetcher prefetcher(source);
  const auto* w = reinterpret_cast<const CodeBlock<S>*>(panel);
  for (std::size_t block = 0; block < source.cols / S.weights; ++block, w += panel_vectors) {
    BlockTile<S, Tokens> tile(tokens, block);
    BITMILL_NO_UNROLL
    for (std::size_t run = 0; run < quads; run += S.run) {
      PairTile<Tokens> pairs;
      BITMILL_NO_UNROLL
      for (std::size_t first = 0; first < S.run; first += unrolled) {
        if ((run + first) * quad_weights % PrefetchSchedule::cols == 0) prefetcher.next();
        BITMILL_UNROLL
        for (std::size_t i = 0; i < unrolled; i += 2) {
          pairs.add(
              run + first + i, [&](std::size_t t) { return tile.x[t]->words; },
              [w](std::size_t quad, std::size_t v) { return w[v].words[quad]; });
        }
      }
      BITMILL_UNROLL
      for (std::size_t i = 0; i < Tokens * panel_vectors; ++i)
        tile.sums[i].add_run(pairs[i], w[i % panel_vectors].group_scale_at(run * quad_weights));
    }
    tile.finish(w, sums);
  }
  prefetcher.hand_on();
}

template <Format F, Storage S, std::size_t... T>
constexpr BlockKernel make_paired_kernels(std::index_sequence<T...>) {
  BlockKernel set = make_decoding_kernels<F, S>();
  set.from_panel = {panel_rows, {T...}, {multiply_paired<shape_of(layout_of<F>, quad_kind), T>...}};
  set.arrange = pair_codes<F>;
  return set;
}

// Trits

inline void decode_paired_trits(const CellList& source, std::byte* panel) {
  decode_bytes(source, panel);
  auto* cells = reinterpret_cast<ByteCell*>(panel);
  for (std::size_t visit = 0; visit < source.count; ++visit) {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4 * bundle_vectors; ++i) {
      auto* quads = &cells[visit].codes[i / bundle_vectors * 2];
      pair_quads(quads[0][i % bundle_vectors], quads[1][i % bundle_vectors], 1);
    }
  }
}

template <std::size_t Tokens>
void multiply_paired_trits(const CellList& source, const std::byte* panel,
                           const std::byte* const* tokens, float* sums) {
  static_assert(bundle_vectors == panel_vectors);
  const auto* w = reinterpret_cast<const ByteCell*>(panel);
  PairTile<Tokens> pairs;
  for (std::size_t visit = 0; visit < source.count; ++visit, ++w) {
    prefetch_for(source, visit);
    const std::size_t word = source.visits[visit].word;
    BITMILL_UNROLL
    for (std::size_t first = 0; first < 8; first += 2) {
      pairs.add(
          first,
          [&](std::size_t t) { return reinterpret_cast<const ByteWord*>(tokens[t] + word)->codes; },
          [w](std::size_t quad, std::size_t v) { return w->codes[quad][v]; });
    }
  }
  BITMILL_UNROLL
  for (std::size_t i = 0; i < Tokens * bundle_vectors; ++i) add_to(sums + i * lanes, pairs[i]);
}

template <std::size_t... T>
constexpr TritKernel make_paired_trit_kernels(std::index_sequence<T...> tiles) {
  TritKernel set = make_byte_kernels(tiles);
  set.from_panel = {bundle_rows, {T...}, {multiply_paired_trits<T>...}};
  set.decode = decode_paired_trits;
  return set;
}

struct Target {
  template <Format F, Storage S>
  static const BlockKernel& kernels(bool int8) {
    if constexpr (layout_of<F>.has_integers()) {
      static constexpr BlockKernel rounded = make_paired_kernels<F, S>(PairTiles());
      if (int8) return rounded;
    }
    return unrounded_kernels<F, S>();
  }

  template <TernaryKernel Kernel>
  static const TritKernel& trit_kernels(Activations activations) {
    if constexpr (visits_cells(Kernel)) {
      static constexpr TritKernel bytes = make_paired_trit_kernels(Later<PairTiles, Kernel>());
      if (activations != Activations::f32) return bytes;
    }
    return dotless_trit_kernels<Kernel>(activations);
  }
};

}  // namespace BITMILL_DETAIL::neon::dotprod::i8mm
