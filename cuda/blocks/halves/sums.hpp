// The arguments of the half-precision kernels, and a warp's sums on their way to Y.
#pragma once

#include <cstddef>

#include "blocks/halves/fragments.hpp"
#include "blocks/halves/tokens.hpp"
#include "blocks/panels.hpp"
#include "split_k.hpp"

namespace bitmill::detail::cu::blocks {

template <Format F, unsigned Warps>
[[maybe_unused]] constexpr unsigned most_threads = 32 * warps_for(F, Warps);

struct HalfArgs {
  Panels w;
  const float* row_factors;  ///< For whole panels.
  float scale;
  Input x;
  TokenOrder order;
  const std::byte* lines;     ///< X in the workspace, tile after tile, and
  const float* token_scales;  ///< its scales. The fused kernel has neither.
  unsigned bands;             ///< Of a thread block.
  unsigned slabs;             ///< Of a warp.
  unsigned stages;
  unsigned tiles;
  Destination<float> to;  ///< It only adds: the kernels apply every scale.

  /// Those of this lane's two rows.
  BITMILL_DEVICE pairs::Floats factors(unsigned band) const {
    const unsigned row = ptx::lane() / step_units * 2;
    if (2 * band + row / panel_rows >= w.count) return pairs::splat(1.0F);
    const auto two =
        ptx::load_constant<Vec<float, 2>>(row_factors + std::size_t{band} * band_rows + row);
    return {{two[0], two[1]}};
  }
};

/// For a band and `Tokens` tokens. Fragment j has tokens 8j to 8j + 7.
template <unsigned Tokens>
struct BandSums {
  static constexpr unsigned count = Tokens / 8;

  Vec<float, 4> fragments[count] = {};

  /// Adds a strip by mma.sync. `lines` are the strip's, and this lane names one of the first eight.
  BITMILL_DEVICE void add(const Fragments& w, const std::byte* lines, unsigned line) {
    BITMILL_DEVICE_UNROLL
    for (unsigned half = 0; half < 2; ++half) {
      const unsigned at = swizzled<line_bytes>(line, 4 * half + ptx::lane() / 8);
      BITMILL_DEVICE_UNROLL
      for (unsigned j = 0; j < count; ++j) {
        const Vec<u32, 4> x = ptx::load_matrices(lines + at + 8 * j * line_bytes);
        mma_half(fragments[j], w[2 * half], {x[0], x[1]});
        mma_half(fragments[j], w[2 * half + 1], {x[2], x[3]});
      }
    }
  }

  /// Takes the powers of two out, and writes. `token_scales` are those from `first_token` on.
  template <Format F>
  BITMILL_DEVICE void write(const HalfArgs& args, unsigned band, pairs::Floats factors,
                            std::size_t first_token, const float* token_scales) {
    const unsigned own_token = ptx::lane() % step_units * 2;
    constexpr float unit = code_unit(layout_of<F>);
    const pairs::Floats row_scales = pairs::both(
        [&](int r) { return inverse_of_power(factors.row[r]) * (1 / unit) * args.scale; });
    BITMILL_DEVICE_UNROLL
    for (unsigned j = 0; j < count; ++j) {
      const auto two = ptx::load<Vec<float, 2>>(token_scales + 8 * j + own_token);
      BITMILL_DEVICE_UNROLL
      for (unsigned c = 0; c < 4; ++c)
        fragments[j][c] = fragments[j][c] * two[c % 2] * row_scales.row[c / 2];
    }
    store(args.to.splits == 1 ? args.to.epilogue.y : args.to.part(), first_token + own_token,
          std::size_t{band} * band_rows + ptx::lane() / step_units * 2);
  }

 private:
  static BITMILL_DEVICE float inverse_of_power(float power) {
    return std::bit_cast<float>((254U << 23) - std::bit_cast<u32>(power));
  }

  BITMILL_DEVICE void store(const Output& out, std::size_t token, std::size_t col) {
    if (token >= out.rows) return;
    if (out.alignment >= 8 && col + 2 <= out.cols) {
      std::byte* const first = out.data + token * out.stride + col * sizeof(float);
      const auto left = static_cast<unsigned>(out.rows - token);
      BITMILL_DEVICE_UNROLL
      for (unsigned i = 0; i < 2 * count; ++i) {
        const unsigned ahead = i / 2 * 8 + i % 2;
        const Vec<float, 2> two{fragments[i / 2][i % 2], fragments[i / 2][2 + i % 2]};
        if (ahead < left) ptx::store(first + ahead * out.stride, two);
      }
      return;
    }
    // The fragments move up in turn, so that the code for ragged edges is not repeated for each.
    BITMILL_DEVICE_NO_UNROLL
    for (unsigned j = 0; j < count; ++j) {
      out.store2(token + 8 * j, col, fragments[0][0], fragments[0][2]);
      out.store2(token + 8 * j + 1, col, fragments[0][1], fragments[0][3]);
      BITMILL_DEVICE_UNROLL
      for (unsigned i = 1; i < count; ++i) fragments[i - 1] = fragments[i];
    }
  }
};

}  // namespace bitmill::detail::cu::blocks
