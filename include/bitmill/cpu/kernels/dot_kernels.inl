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
//     ::Codebook                   with a codebook
//     ::Dear                       otherwise in place
//     ::Cheap, ::Signed            packed, for biased codes and for signed ones

// clang-format off
#include "bitmill/cpu/kernels/int8/block_sum.inl"
#include "bitmill/cpu/kernels/int8/fused_product.inl"
#include "bitmill/cpu/kernels/int8/panel_product.inl"
#include "bitmill/cpu/kernels/ternary/bytes.inl"
// clang-format on

template <Format F, Storage S>
using FusedTilesFor = std::conditional_t<
    Expandable<F> && S != Storage::expanded, FusedTiles::Codebook,
    std::conditional_t<S == Storage::plain, FusedTiles::Dear,
                       std::conditional_t<layout_of<F>.codes == Codes::int8, FusedTiles::Signed,
                                          FusedTiles::Cheap>>>;

template <Format F, Storage S, std::size_t... T>
constexpr Tiles<Multiply> make_fused_tiles(std::index_sequence<T...>) {
  return {fused_rows(S), {T...}, {multiply_fused<F, S, T, CodeSums<F, S, T>>...}};
}

/// All but the kernels that read the panel.
template <Format F, Storage S>
constexpr BlockKernel make_decoding_kernels() {
  constexpr Layout layout = layout_of<F>;
  constexpr CodeShape shape = shape_for<F>;
  static_assert(Dot::kind != Dots::pairs || fits_16_bits(shape.run, reach_of(layout)),
                "a run overflows its 16-bit sums");
  static_assert(layout.max_code < 128, "dot_pairs would saturate");
  static_assert(layout.group != 0 || shape.run <= 4 || shape.runs() == 1,
                "strips may come in any order, so a run must be within one or span them all");
  static_assert(layout.group == 0 || layout.interleave == 1, "interleaving would mix the groups");
  constexpr std::size_t cols = round_up(panel_budget / panel_rows, layout.weights);
  BlockKernel set{.x = {.form = TokenForm::rounded_blocks,
                        .block_cols = shape.weights,
                        .block_bytes = sizeof(ActivationBlock<shape>),
                        .prepare = round_blocks<shape, zero_of(layout, Dot::kind), reach_of(layout),
                                                layout.interleave>,
                        .codes_in_order = layout.interleave == 1},
                  .storage = S,
                  .fused = make_fused_tiles<F, S>(FusedTilesFor<F, S>()),
                  .decode = decode_codes<F, S>,
                  .kc = cols,
                  .panel_bytes = cols / shape.weights * panel_vectors * sizeof(CodeBlock<shape>),
                  .add_panel_outliers =
                      add_outliers<panel_shape<F>, layout.zero, layout.interleave, panel_vectors>};
  static_assert(cols % outlier_run == 0);
  if constexpr (FusedTilesFor<F, S>::size() != 0) {
    set.add_fused_outliers =
        add_outliers<panel_shape<F>, layout.zero, layout.interleave, fused_rows(S) / lanes>;
  }
  if constexpr (shape.folds) set.arrange = fold_scales<F>;
  if constexpr (wide_dots) {
    // So quick a dot product leaves time for padding, and for further tiles unless each must read a
    // codebook again.
    set.fused.pads = true;
    set.fused_repeats = !Expandable<F> || S == Storage::expanded;
  }
  return set;
}

template <Format F, Storage S, std::size_t... T>
constexpr BlockKernel make_int8_kernels(std::index_sequence<T...>) {
  BlockKernel set = make_decoding_kernels<F, S>();
  constexpr CodeShape shape = [] {
    CodeShape in_panel = shape_for<F>;
    if (Dot::kind == Dots::unsigned_quads) in_panel.signed_codes = false;
    if (has_short_dots && Dot::kind == Dots::pairs && in_panel.signed_codes && !in_panel.offset) {
      in_panel.dots = Dots::shorts;
      in_panel.run = shape_of(layout_of<F>, Dots::shorts).run;
    }
    return in_panel;
  }();
  if constexpr (shape.signed_codes != shape_for<F>.signed_codes) set.arrange = bias_codes<shape>;
  if constexpr (shape.dots == Dots::shorts) {
    set.widen = widen_blocks<shape_for<F>, shape>;
    set.widened_block_bytes = sizeof(ActivationBlock<shape>);
  }
  set.from_panel = {panel_rows, {T...}, {multiply_codes<shape, T>...}};
  return set;
}

template <std::size_t... T>
constexpr TritKernel make_byte_kernels(std::index_sequence<T...>) {
  TritKernel set{.x = trit_words_layout<ByteWord>,
                 .add_outliers = add_trit_outliers,
                 .fused = {bundle_rows, {T...}, {multiply_bytes_fused<T>...}},
                 .fused_limit = (std::max)({std::size_t{12}, 2 * T...}),
                 .from_panel = {bundle_rows, {T...}, {multiply_bytes<T>...}},
                 .decode = decode_bytes,
                 .panel_cell_bytes = sizeof(ByteCell)};
  if constexpr (wide_dots && sizeof...(T) != 0)
    set.of_two = {bundle_rows, {T...}, {multiply_bytes_of_two<T>...}};
  return set;
}

/// What catalog.hpp asks of an instruction set.
struct Target {
  template <Format F, Storage S>
  static const BlockKernel& kernels(bool int8) {
    if constexpr (layout_of<F>.has_integers()) {
      constexpr bool one_run = shape_for<F>.runs() == 1;
      static constexpr BlockKernel rounded = make_int8_kernels<F, S>(Int8Tiles<one_run>());
      if (int8) return rounded;
    }
    return unrounded_kernels<F, S>();
  }

  template <TernaryKernel Kernel>
  static const TritKernel& trit_kernels(Activations activations) {
    if constexpr (visits_cells(Kernel)) {
      static constexpr TritKernel bytes = make_byte_kernels(Later<ByteTiles, Kernel>());
      if (activations != Activations::f32) return bytes;
    }
    return dotless_trit_kernels<Kernel>(activations);
  }
};
