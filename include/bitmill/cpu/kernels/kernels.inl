// Every kernel but those of dot_kernels.inl, for the instruction set whose header includes this.
//
// Beyond the operations of formats/scalar_ops.hpp, that header defines
//
//   panel_vectors                                      vectors of rows in a tile
//   has_short_dots                                     whether it suits int8/short_dots.inl
//   ColumnTiles, DotTiles                              the counts of tokens to compile each kernel
//                                                      for, from 1 to what fills the registers
//   load_floats(from), store_floats(to, floats)        at any alignment
//   fma(a, b, c), to_floats(int32s), shift_right_signed(words, count)
//   pinned(vector)                                     the value, through BITMILL_PIN
//   max_int(a, b), max_lane(a)                         over non-negative 32-bit integers
//   store_rounded(to, floats)                          to nearest, as one signed byte a lane
//   repeat_along(from)                                 `lanes_along` floats, once for each row
//   add_row_sums(four_vectors, to)                     each row's lanes, summed as a binary tree
//   widen_pairs(a, b)                                  a0 b0 + a1 b1, for "pairs": lanes of two
//                                                      16-bit integers; |b| is at most 128

// clang-format off
#include "bitmill/formats/policies.inl"

#include "bitmill/cpu/kernels/bundled_blocks.inl"
#include "bitmill/cpu/kernels/readers.inl"
#include "bitmill/cpu/kernels/streaming.inl"
#include "bitmill/cpu/kernels/expand_rows.inl"
#include "bitmill/cpu/kernels/int8/outlier_search.inl"
#include "bitmill/cpu/kernels/int8/rounding.inl"
#include "bitmill/cpu/kernels/int8/code_panel.inl"
#include "bitmill/cpu/kernels/int8/short_dots.inl"
#include "bitmill/cpu/kernels/float/dequantized_blocks.inl"
#include "bitmill/cpu/kernels/float/float_codes.inl"
#include "bitmill/cpu/kernels/int8/outlier_product.inl"
#include "bitmill/cpu/kernels/float/float_weights.inl"
#include "bitmill/cpu/kernels/ternary/kernels.inl"
// clang-format on

template <Format F, Storage S, std::size_t... T>
constexpr BlockKernel make_dequantizing_kernel(std::index_sequence<T...>) {
  return {.storage = S,
          .from_panel = {panel_rows, {T...}, {multiply_columns<T>...}},
          .decode = decode_columns<F, S>,
          .kc = column_panel_cols,
          .panel_bytes = column_panel_cols * sizeof(Column),
          .schedules_prefetches = false};
}

template <Format F, Storage S, std::size_t... T>
constexpr BlockKernel make_float_kernel(std::index_sequence<T...>) {
  return {.storage = S,
          .fused = {fused_float_rows(S), {T...}, {multiply_floats_fused<F, S, T>...}},
          .fused_repeats = true,
          .from_panel = {dot_rows, {T...}, {multiply_floats<T>...}},
          .decode = decode_floats<F, S>,
          .kc = dot_run,
          .panel_bytes = dot_run * dot_rows * sizeof(float)};
}

/// For activations that stay floats.
template <Format F, Storage S>
const BlockKernel& unrounded_kernels() {
  if constexpr (layout_of<F>.codes == Codes::floats) {
    static constexpr BlockKernel kernels = make_float_kernel<F, S>(DotTiles());
    return kernels;
  } else if constexpr (!layout_of<F>.has_integers()) {
    static constexpr BlockKernel kernels =
        make_float_code_kernel<F, S>(ColumnTiles(), FloatCodeTiles<S>());
    return kernels;
  } else {
    static constexpr BlockKernel kernels = make_dequantizing_kernel<F, S>(ColumnTiles());
    return kernels;
  }
}
