// The ternary kernels for few tokens and for sparse weights. A warp reads a run of one band's cells
// straight into registers, and finds the tokens in shared memory or in the L1 cache.
#include <cstddef>
#include <type_traits>

#include "ternary/launch.hpp"
#include "ternary/sums.hpp"

namespace bitmill::detail::cu::ternary {
namespace {

/// A warp's run of cells. Past its end come zeros, so that the loop over them needs no branch.
template <Source S>
class CellReader {
 public:
  struct Loaded {
    LaneCell cell{};
    u32 place = 0;  ///< The segment, or the place of the tile that is lane % 4.
  };

  BITMILL_DEVICE CellReader(const Operands& operands, unsigned band, unsigned part,
                            unsigned parts) {
    if (band >= operands.bands) return;
    std::size_t start = std::size_t{band} * operands.rounding.cells;
    unsigned count = operands.rounding.cells;
    if constexpr (S != Source::dense) {
      start = ptx::load_constant<u32>(operands.w.starts + band);
      count = ptx::load_constant<u32>(operands.w.starts + band + 1) - static_cast<u32>(start);
      places_ = operands.w.places + start * (S == Source::tiles ? cell_tiles : 1);
    }
    const unsigned length = (count + parts - 1) / parts;
    begin_ = part * length;
    end_ = begin_ + length < count ? begin_ + length : count;
    cells_ = operands.w.cells + start * cell_bytes + ptx::lane() * sizeof(LaneCell);
  }

  BITMILL_DEVICE unsigned begin() const { return begin_; }
  BITMILL_DEVICE unsigned end() const { return end_; }

  BITMILL_DEVICE Loaded load(unsigned at) const {
    Loaded loaded;
    if (at >= end_) return loaded;
    loaded.cell = ptx::load_streaming<LaneCell>(cells_ + std::size_t{at} * cell_bytes);
    if constexpr (S == Source::tiles)
      loaded.place = ptx::load_constant<u32>(places_ + at * cell_tiles + ptx::lane() % cell_tiles);
    if constexpr (S == Source::lists) loaded.place = ptx::load_constant<u32>(places_ + at);
    return loaded;
  }

  BITMILL_DEVICE Places places(const Loaded& loaded, unsigned at) const {
    if constexpr (S == Source::tiles) {
      const auto of = [&](unsigned tile) { return ptx::shuffle(loaded.place, tile); };
      return {of(0), of(1), of(2), of(3)};
    }
    const u32 first = at < end_ ? at * cell_tiles : 0;
    return {first, first + 1, first + 2, first + 3};
  }

 private:
  const std::byte* cells_ = nullptr;
  const u32* places_ = nullptr;
  unsigned begin_ = 0;
  unsigned end_ = 0;
};

/// Adds the sums of the warps that share a band to the first one's, always in the same order.
template <class Sums>
BITMILL_DEVICE void pool_sums(Sums& sums, std::byte* shared, unsigned sharers, unsigned share) {
  using Pair = Vec<typename Sums::Sum, 2>;
  const unsigned first_slot = ptx::warp() / sharers * (sharers - 1);
  const auto slot = [&](unsigned other, unsigned pair) {
    return shared + (((first_slot + other - 1) * Sums::pairs + pair) * warp_lanes + ptx::lane()) *
                        sizeof(Pair);
  };
  if (share != 0) {
    BITMILL_DEVICE_UNROLL
    for (unsigned pair = 0; pair < Sums::pairs; ++pair)
      ptx::store(slot(share, pair), Pair{sums.at(pair, 0), sums.at(pair, 1)});
  }
  ptx::barrier();
  if (share != 0) return;
  for (unsigned other = 1; other < sharers; ++other) {
    BITMILL_DEVICE_UNROLL
    for (unsigned pair = 0; pair < Sums::pairs; ++pair) {
      const auto theirs = ptx::load<Pair>(slot(other, pair));
      sums.at(pair, 0) += theirs[0];
      sums.at(pair, 1) += theirs[1];
    }
  }
}

template <Source S, Encoding E, unsigned Tokens>
[[maybe_unused]] constexpr unsigned max_threads = Kernel{"", S, E, Tokens}.max_threads();

template <Source S, Encoding E, unsigned Tokens>
__global__ void __launch_bounds__((max_threads<S, E, Tokens>), 1)
    stream_trits(Operands operands, StreamingShared layout, unsigned sharers) {
  constexpr Kernel kernel{"", S, E, Tokens};
  constexpr unsigned depth = kernel.depth();
  using FusedSums =
      std::conditional_t<E == Encoding::two_halves, SplitSums<Tokens>, CoreSums<E, Tokens>>;
  using Sums = std::conditional_t<
      S == Source::lists, ListSums<E, Tokens>,
      std::conditional_t<kernel.fused(), FusedSums, TensorSums<E, Tokens / mma_tokens>>>;
  static_assert(2 * Sums::pairs <= kernel.lane_sums());

  ptx::let_next_launch_start();
  const unsigned share = ptx::warp() % sharers;
  const unsigned band =
      ptx::block_x() % operands.row_blocks * (ptx::threads() / warp_lanes / sharers) +
      ptx::warp() / sharers;
  const std::size_t first_token = std::size_t{ptx::block_x() / operands.row_blocks} * Tokens;
  const CellReader<S> reader(operands, band, ptx::block_y() * sharers + share,
                             ptx::blocks_y() * sharers);

  // The first loads go out before X is rounded, which then hides their latency.
  typename CellReader<S>::Loaded ring[depth];
  BITMILL_DEVICE_UNROLL
  for (unsigned i = 0; i < depth; ++i) ring[i] = reader.load(reader.begin() + i);
  const LaneRows rows(operands, band);
  ptx::wait_for_earlier_launches();

  const std::size_t token_bytes = std::size_t{operands.rounding.cells} * token_cell_bytes(E);
  std::byte* const tokens =
      kernel.fused() ? ptx::shared() : operands.tokens + first_token * token_bytes;
  float* const token_scales = kernel.fused()
                                  ? reinterpret_cast<float*>(ptx::shared() + layout.scales)
                                  : operands.token_scales + first_token;
  if constexpr (kernel.fused()) {
    const unsigned member = ptx::thread() % Tokens;
    const Token token{
        first_token + member, tokens, token_scales + member, Tokens, member, Tokens, false};
    round_token<E>(operands.rounding, token, ptx::shared() + layout.scratch);
    ptx::barrier();
  }

  Sums sums;
  BITMILL_DEVICE_NO_UNROLL
  for (unsigned at = reader.begin(); at < reader.end(); at += depth) {
    BITMILL_DEVICE_UNROLL
    for (unsigned i = 0; i < depth; ++i) {
      const auto loaded = ring[i];
      ring[i] = reader.load(at + i + depth);
      if constexpr (S == Source::lists) {
        sums.add(loaded.cell, loaded.place, tokens);
      } else if constexpr (kernel.fused()) {
        sums.add(loaded.cell, reader.places(loaded, at + i), tokens);
      } else {
        const Places places = reader.places(loaded, at + i);
        BITMILL_DEVICE_UNROLL
        for (unsigned tile = 0; tile < cell_tiles; ++tile) {
          typename Sums::Pieces pieces;
          Sums::template load<Tokens>(pieces, tokens, places[tile]);
          sums.add(loaded.cell[tile], pieces);
        }
      }
    }
  }

  sums.settle();
  if (sharers > 1) pool_sums(sums, ptx::shared() + layout.sums, sharers, share);
  if (share == 0) store_sums(operands, sums, rows, first_token, token_scales);
}

}  // namespace

Status multiply_streaming(const Product& product, const Operands& operands) {
  const gpu::Plan& plan = product.plan;
  const unsigned warps = plan.threads / warp_lanes;
  const unsigned bands = plan.tile.tile_n / band_rows;
  const StreamingShared layout(kernels[plan.variant], product.problem.w.k, warps, bands);
  return with_variant(plan.variant, [&]<unsigned Variant>() -> Status {
    if constexpr (constexpr Kernel kernel = kernels[Variant]; !kernel.tiled()) {
      return product.queue.launch(stream_trits<kernel.source, kernel.encoding, kernel.tokens>, plan,
                                  operands, layout, warps / bands);
    }
    return {};
  });
}

void load_streaming(KernelLoader& loader) {
  each_variant([&]<unsigned Variant>() {
    if constexpr (constexpr Kernel kernel = kernels[Variant]; !kernel.tiled())
      loader.load(stream_trits<kernel.source, kernel.encoding, kernel.tokens>);
  });
}

}  // namespace bitmill::detail::cu::ternary
