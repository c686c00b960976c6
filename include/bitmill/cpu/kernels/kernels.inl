// Every kernel, for the instruction set whose header includes this.
//
// Beyond the operations of formats/scalar_ops.hpp, that header defines
//
//   panel_vectors, int8_tile_tokens, f32_tile_tokens   the tile that fills its registers
//   load_floats(from), store_floats(to, floats)        at any alignment
//   fma(a, b, c), to_floats(int32s), as_words(floats), shift_right_signed(words, count)
//   pinned(words)                                      the value, through BITMILL_PIN
//   max_int(a, b), max_lane(a)                         over non-negative 32-bit integers
//   store_rounded(to, floats)                          to nearest, as one signed byte a lane
//
// and these, where "pairs" are lanes of two 16-bit integers:
//
//   dot_pairs(unsigned_bytes, signed_bytes)    a0 b0 + a1 b1, a2 b2 + a3 b3; they must fit
//   signed_dot_pairs(bytes, bytes)             the same for signed a, and b above -128
//   add_pairs(a, b)                            wrapping
//   widen_pairs(a, b)                          a0 b0 + a1 b1 in 32 bits, for |b| up to 128

// clang-format off
#include "bitmill/formats/policies.inl"

#include "bitmill/cpu/kernels/band.inl"
#include "bitmill/cpu/kernels/quantize_token.inl"
#include "bitmill/cpu/kernels/code_panel.inl"
#include "bitmill/cpu/kernels/int8_product.inl"
#include "bitmill/cpu/kernels/float_panel.inl"
#include "bitmill/cpu/kernels/f32_product.inl"
// clang-format on

/// A panel stays in L1 while every token passes it, and must leave room for them.
inline constexpr std::size_t panel_budget = 16 * 1024;

constexpr std::size_t panel_cols_for(const Layout& layout, std::size_t bytes_per_weight) {
  return round_up(panel_budget / (panel_rows * bytes_per_weight), layout.decoded_weights());
}

template <Format F, std::size_t... T>
constexpr KernelSet make_f32_kernels(std::index_sequence<T...>) {
  constexpr std::size_t cols = panel_cols_for(layout_of<F>, sizeof(float));
  KernelSet set{.lanes = lanes,
                .panel_rows = panel_rows,
                .panel_cols = cols,
                .panel_bytes = cols * sizeof(FloatColumn),
                .tile_tokens = sizeof...(T),
                .token_block_cols = 1,
                .token_block_bytes = sizeof(float),
                .quantize = nullptr,
                .stream = nullptr,
                .unpack = unpack_floats<F>,
                .multiply = {multiply_floats<T + 1>...}};
  if constexpr (layout_of<F>.codes == Codes::floats) set.stream = stream_floats<F>;
  return set;
}

template <Format F>
inline constexpr KernelSet f32_kernels =
    make_f32_kernels<F>(std::make_index_sequence<f32_tile_tokens>());

template <Format F, std::size_t... T>
constexpr KernelSet make_int8_kernels(std::index_sequence<T...>) {
  constexpr Layout layout = layout_of<F>;
  if constexpr (layout.codes == Codes::floats) {
    return f32_kernels<F>;  // their blocks hold one weight, and rounding a block of one is exact
  } else {
    constexpr CodeShape shape = shape_of(layout);
    static_assert(fits_16_bits(shape.run, reach_of(layout)), "a run overflows its 16-bit sums");
    static_assert(fits_16_bits(1, layout.max_code), "dot_pairs would saturate");
    static_assert(layout.group != 0 || shape.run <= 4 || shape.runs() == 1,
                  "strips may come in any order, so a run must be within one or span them all");
    constexpr std::size_t cols = panel_cols_for(layout, 1);
    return {.lanes = lanes,
            .panel_rows = panel_rows,
            .panel_cols = cols,
            .panel_bytes = cols / shape.weights * panel_vectors * sizeof(CodeBlock<shape>),
            .tile_tokens = sizeof...(T),
            .token_block_cols = shape.weights,
            .token_block_bytes = sizeof(ActivationBlock<shape>),
            .quantize = quantize_token<shape, layout.zero>,
            .stream = stream_codes<F>,
            .unpack = unpack_codes<F>,
            .multiply = {multiply_codes<shape, T + 1>...}};
  }
}

template <Format F>
inline constexpr KernelSet int8_kernels =
    make_int8_kernels<F>(std::make_index_sequence<int8_tile_tokens>());
