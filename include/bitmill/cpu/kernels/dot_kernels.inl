// The kernels that depend on how an instruction set takes dot products of bytes.
//
// A set that adds only such an instruction to another one opens a namespace inside that one's, and
// includes quad_dots.inl and this file. Decoding and all else is then compiled just once.
// Each set defines
//
//   Int8Tiles<one_run>, ByteTiles  the counts of tokens to compile the kernels for, from 1 to what
//                                  fills the registers
//   FusedTiles                     the same for the kernels with a decoder inside. Each compiles it
//                                  once more, so these are only the counts that pay well:
//     ::Dear                       in place or with a codebook
//     ::Cheap, ::Signed            packed, for biased codes and for signed ones

// clang-format off
#include "bitmill/cpu/kernels/int8_product.inl"
#include "bitmill/cpu/kernels/ternary/bytes.inl"
// clang-format on

template <Format F, Storage S>
using FusedTilesFor = std::conditional_t<
    S == Storage::plain || (S == Storage::bundled && Expandable<F>), FusedTiles::Dear,
    std::conditional_t<layout_of<F>.codes == Codes::int8, FusedTiles::Signed, FusedTiles::Cheap>>;

template <Format F, Storage S, std::size_t... T>
constexpr Method<Multiply> make_fused_method(std::index_sequence<T...>) {
  return {fused_rows(S), {T...}, {multiply_codes_fused<F, S, T>...}};
}

/// All but the kernels that read the panel.
template <Format F, Storage S>
constexpr KernelSet make_decoding_kernels() {
  constexpr Layout layout = layout_of<F>;
  constexpr CodeShape shape = shape_for<F>;
  static_assert(Dot::kind != Dots::pairs || fits_16_bits(shape.run, reach_of(layout)),
                "a run overflows its 16-bit sums");
  static_assert(layout.max_code < 128, "dot_pairs would saturate");
  static_assert(layout.group != 0 || shape.run <= 4 || shape.runs() == 1,
                "strips may come in any order, so a run must be within one or span them all");
  static_assert(layout.group == 0 || layout.interleave == 1, "interleaving would mix the groups");
  constexpr std::size_t cols = round_up(panel_budget / panel_rows, layout.weights);
  KernelSet set{
      .bundle = rows_together(S),
      .token_block_cols = shape.weights,
      .token_block_bytes = sizeof(ActivationBlock<shape>),
      .quantize =
          quantize_token<shape, zero_of(layout, Dot::kind), reach_of(layout), layout.interleave>,
      .codes_in_order = layout.interleave == 1,
      .streaming_limit = most_streamed_codes(wide_dots, S != Storage::plain),
      .unpack = unpack_codes<F, S>,
      .panel_cols = cols,
      .panel_bytes = cols / shape.weights * panel_vectors * sizeof(CodeBlock<shape>)};
  set.fused = make_fused_method<F, S>(FusedTilesFor<F, S>());
  if constexpr (shape.folds) set.unpack = unpack_folded<F, S>;
  if constexpr (wide_dots) {
    // So quick a dot product leaves time for repeats, and for further tiles unless each must read a
    // codebook again.
    constexpr bool looks_up = Expandable<F> && S != Storage::expanded;
    set.fused.pads = true;
    set.fused_limit = looks_up ? set.fused.tile_tokens : set.streaming_limit;
  }
  return set;
}

template <Format F, Storage S, std::size_t... T>
constexpr KernelSet make_int8_kernels(std::index_sequence<T...>) {
  KernelSet set = make_decoding_kernels<F, S>();
  set.from_panel = {panel_rows, {T...}, {multiply_codes<shape_for<F>, T>...}};
  return set;
}

template <std::size_t... T>
constexpr TritKernels make_byte_kernels(std::index_sequence<T...>) {
  return {.form = TokenForm::bytes,
          .round = round_token,
          .threshold = threshold_token<ByteWord>,
          .fused = {band_height, {T...}, {multiply_bytes_fused<T>...}},
          .fused_limit = (std::max)({std::size_t{12}, 2 * T...}),
          .from_panel = {band_height, {T...}, {multiply_bytes<T>...}},
          .unpack = unpack_bytes,
          .panel_cell_bytes = sizeof(ByteCell)};
}

/// What targets.hpp asks of an instruction set.
struct Target {
  template <Format F, Storage S>
  static const KernelSet& kernels(bool int8) {
    if constexpr (layout_of<F>.codes != Codes::floats) {
      constexpr bool one_run = shape_for<F>.runs() == 1;
      static constexpr KernelSet rounded = make_int8_kernels<F, S>(Int8Tiles<one_run>());
      if (int8) return rounded;
    }
    return unrounded_kernels<F, S>();
  }

  template <TernaryKernel Kernel>
  static const TritKernels& trit_kernels(Activations activations) {
    if constexpr (visits_cells(Kernel)) {
      static constexpr TritKernels bytes = make_byte_kernels(Later<ByteTiles, Kernel>());
      if (activations != Activations::f32) return bytes;
    }
    return dotless_trit_kernels<Kernel>(activations);
  }
};
