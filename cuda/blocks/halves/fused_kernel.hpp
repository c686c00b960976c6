// Up to eight tokens in one launch. Each thread block converts all of X into its shared memory
// while its first weights are on their way. Where N is too short to fill the card, several warps
// share each band's steps.
#pragma once

#include "blocks/halves/band_stream.hpp"
#include "blocks/halves/sums.hpp"

namespace bitmill::detail::cu::blocks {

template <Format F>
__global__ void __launch_bounds__((most_threads<F, fused_warps>), 1)
    blocks_f16_fused(const HalfArgs args) {
  constexpr unsigned strips = strips_of(unit_shape_of<F>);
  ptx::let_next_launch_start();
  const auto m = static_cast<unsigned>(args.x.rows);
  const FusedShared at(m, args.order.steps * strips);
  const unsigned band = ptx::block_x() * args.bands + ptx::warp() % args.bands;
  const unsigned share = ptx::warp() / args.bands;
  const unsigned sharers = ptx::threads() / 32 / args.bands;
  const StepRange steps(args.order.steps, share, sharers);
  const unsigned warp_bytes = args.slabs * slab_bytes(unit_shape_of<F>);
  std::byte* const slabs = ptx::shared() + at.slabs + ptx::warp() * warp_bytes;
  BandStream<F, fused_tokens> stream(args.w, slabs, args.slabs, steps, band);
  const pairs::Floats factors = args.factors(band);

  std::byte* const lines = ptx::shared() + FusedShared::tokens;
  auto* const token_scales = reinterpret_cast<float*>(ptx::shared() + FusedShared::scales);
  TokenWriter(args.x, 0, m, args.order, {lines, at.strip_pitch, 0, token_scales})
      .run(ptx::shared());

  // The last token stands in for those that X lacks.
  const unsigned line = ptx::lane() % 8 < m ? ptx::lane() % 8 : m - 1;
  BandSums<fused_tokens> sums;
  stream.run(band, args.w.count, factors, [&](unsigned step, unsigned strip, const Fragments& w) {
    sums.add(w, lines + ((steps.first + step) * strips + strip) * at.strip_pitch, line);
  });

  Vec<float, 4>& own = sums.fragments[0];
  std::byte* const slot = slabs + ptx::lane() * sizeof(own);
  if (share != 0) ptx::store(slot, own);
  if (sharers > 1) ptx::barrier();
  if (share != 0) return;
  for (unsigned other = 1; other < sharers; ++other) {
    const auto theirs = ptx::load<Vec<float, 4>>(slot + other * args.bands * warp_bytes);
    BITMILL_DEVICE_UNROLL
    for (unsigned c = 0; c < 4; ++c) own[c] += theirs[c];
  }
  sums.template write<F>(args, band, factors, 0, token_scales);
}

}  // namespace bitmill::detail::cu::blocks
