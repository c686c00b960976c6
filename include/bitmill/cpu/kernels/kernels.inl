// Every kernel, for the instruction set whose header includes this.
//
// Beyond the operations of formats/scalar_ops.hpp, that header defines
//
//   panel_vectors                                      vectors of rows in a tile
//   Int8Tiles, ColumnTiles, DotTiles                   the counts of tokens to compile each kernel
//                                                      for, from 1 to what fills the registers
//   load_floats(from), store_floats(to, floats)        at any alignment
//   fma(a, b, c), to_floats(int32s),  shift_right_signed(words, count)
//   pinned(vector)                                     the value, through BITMILL_PIN
//   max_int(a, b), max_lane(a)                         over non-negative 32-bit integers
//   store_rounded(to, floats)                          to nearest, as one signed byte a lane
//   repeat_along(from)                                 `lanes_along` floats, once for each row
//   add_row_sums(four_vectors, to)                     each row's lanes, summed as a binary tree
//
// and these, where "pairs" are lanes of two 16-bit integers:
//
//   dot_pairs(unsigned_bytes, signed_bytes)    a0 b0 + a1 b1, a2 b2 + a3 b3; they must fit
//   signed_dot_pairs(bytes, bytes)             the same for signed a, and b above -128
//   add_pairs(a, b)                            wrapping
//   widen_pairs(a, b)                          a0 b0 + a1 b1 in 32 bits, for |b| up to 128

// clang-format off
#include "bitmill/formats/policies.inl"

#include "bitmill/cpu/kernels/band_reader.inl"
#include "bitmill/cpu/kernels/quantize_token.inl"
#include "bitmill/cpu/kernels/code_panel.inl"
#include "bitmill/cpu/kernels/int8_product.inl"
#include "bitmill/cpu/kernels/f32_product.inl"
#include "bitmill/cpu/kernels/float_product.inl"
// clang-format on

template <Format F, std::size_t... T>
constexpr KernelSet make_int8_kernels(std::index_sequence<T...>) {
  constexpr Layout layout = layout_of<F>;
  constexpr CodeShape shape = shape_of(layout);
  static_assert(fits_16_bits(shape.run, reach_of(layout)), "a run overflows its 16-bit sums");
  static_assert(layout.max_code < 128, "dot_pairs would saturate");
  static_assert(layout.group != 0 || shape.run <= 4 || shape.runs() == 1,
                "strips may come in any order, so a run must be within one or span them all");
  static_assert(layout.group == 0 || layout.interleave == 1, "interleaving would mix the groups");
  constexpr std::size_t cols = round_up(panel_budget / panel_rows, layout.weights);
  return {.token_block_cols = layout.weights,
          .token_block_bytes = sizeof(ActivationBlock<shape>),
          .quantize = quantize_token<shape, layout.zero, layout.interleave>,
          .fused = {lanes, {1}, {multiply_codes_fused<F>}},
          .fused_limit = 1,
          .from_panel = {panel_rows, {T...}, {multiply_codes<shape, T>...}},
          .unpack = unpack_codes<F>,
          .panel_cols = cols,
          .panel_bytes = cols / layout.weights * panel_vectors * sizeof(CodeBlock<shape>)};
}

template <Format F, std::size_t... T>
constexpr KernelSet make_f32_kernels(std::index_sequence<T...>) {
  return {.from_panel = {panel_rows, {T...}, {multiply_columns<T>...}},
          .unpack = unpack_columns<F>,
          .panel_cols = column_panel_cols,
          .panel_bytes = column_panel_cols * sizeof(Column)};
}

template <Format F, std::size_t... T>
constexpr KernelSet make_float_kernels(std::index_sequence<T...>) {
  return {.fused = {dot_rows, {T...}, {multiply_floats_fused<F, T>...}},
          .fused_limit = 16,
          .from_panel = {dot_rows, {T...}, {multiply_floats<T>...}},
          .unpack = unpack_floats<F>,
          .panel_cols = dot_run,
          .panel_bytes = dot_run * dot_rows * sizeof(float)};
}

template <Format F>
const KernelSet& kernels(bool int8) {
  if constexpr (layout_of<F>.codes == Codes::floats) {
    static constexpr KernelSet floats = make_float_kernels<F>(DotTiles());
    return floats;
  } else {
    static constexpr KernelSet rounded = make_int8_kernels<F>(Int8Tiles());
    static constexpr KernelSet unrounded = make_f32_kernels<F>(ColumnTiles());
    return int8 ? rounded : unrounded;
  }
}
