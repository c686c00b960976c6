// The kernels for TernaryWeights. They need these operations beyond those of ../kernels.inl:
//
//   TritTiles                  the counts of tokens to compile the float kernel for
//   BitTiles                   the same for the popcount kernel
//   ListTiles                  the counts of vectors of tokens for index lists: powers of 2
//   choose(mask, a, b), xor3(a, b, c), majority(a, b, c)      bit by bit
//   count_bits(words)          in each byte
//   code_to_trit(words)        the two low bits less one, as a float; they are never both set
//   to_ints(floats)            of whole numbers
//   a - b                      for Floats

// clang-format off
#include "bitmill/cpu/kernels/ternary/cells.inl"
#include "bitmill/cpu/kernels/ternary/tokens.inl"
#include "bitmill/cpu/kernels/ternary/panels.inl"
#include "bitmill/cpu/kernels/ternary/floats.inl"
#include "bitmill/cpu/kernels/ternary/popcount.inl"
#include "bitmill/cpu/kernels/ternary/lists.inl"
#include "bitmill/cpu/kernels/ternary/tables.inl"
// clang-format on

template <std::size_t... T>
constexpr TritKernel make_trit_kernels(std::index_sequence<T...>) {
  return {.x = trit_floats_layout,
          .fused = {bundle_rows, {1}, {multiply_trits_fused}},
          .fused_limit = 2,
          .from_panel = {bundle_rows, {T...}, {multiply_trits<T>...}},
          .decode = decode_trits,
          .panel_cell_bytes = sizeof(FloatCell)};
}

template <bool Integers, std::size_t... V>
constexpr TritKernel make_list_kernels(std::index_sequence<V...>) {
  return {.x = Integers ? trit_words_layout<ByteWord> : trit_floats_layout,
          .add_outliers = add_trit_outliers,
          .lanes = lanes,
          .transpose_sums = transpose_floats,
          .from_lists = {bundle_rows, {V...}, {multiply_lists<V, Integers>...}},
          .transpose_tokens = Integers ? transpose_bytes : transpose_floats};
}

template <Activations Kind>
constexpr TritKernel make_table_kernels() {
  constexpr bool floats = Kind == Activations::f32;
  constexpr std::size_t fields = table_fields(Kind);
  constexpr std::size_t largest = Kind == Activations::int8 ? max_activation : 1;
  constexpr std::size_t safe_cols = ((std::size_t{1} << (32 / fields - 1)) - 1) / largest;
  return {.x = floats ? trit_floats_layout : trit_words_layout<ByteWord>,
          .add_outliers = add_trit_outliers,
          .lanes = lanes,
          .transpose_sums = transpose_floats,
          .from_tables = multiply_tables<std::conditional_t<floats, Floats, Words>, fields>,
          .table_tokens = fields * line_words,
          .table_cols = floats ? 512 : safe_cols / word_trits * word_trits};
}

/// All but the byte kernels of dot_kernels.inl.
template <TernaryKernel Kernel>
const TritKernel& dotless_trit_kernels([[maybe_unused]] Activations activations) {
  if constexpr (Kernel == TernaryKernel::popcount) {
    static constexpr TritKernel bits = make_bit_kernels(Later<BitTiles, Kernel>());
    return bits;
  } else if constexpr (Kernel == TernaryKernel::tables) {
    static constexpr TritKernel floats = make_table_kernels<Activations::f32>();
    static constexpr TritKernel bytes = make_table_kernels<Activations::int8>();
    static constexpr TritKernel trits = make_table_kernels<Activations::ternary>();
    return activations == Activations::f32       ? floats
           : activations == Activations::ternary ? trits
                                                 : bytes;
  } else if constexpr (Kernel == TernaryKernel::index_lists) {
    static constexpr TritKernel floats = make_list_kernels<false>(ListTiles());
    static constexpr TritKernel bytes = make_list_kernels<true>(ListTiles());
    return activations == Activations::f32 ? floats : bytes;
  } else {
    static constexpr TritKernel floats = make_trit_kernels(TritTiles());
    return floats;
  }
}
