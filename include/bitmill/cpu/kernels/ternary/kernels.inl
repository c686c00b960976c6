// The kernels for TernaryWeights. They follow ../kernels.inl, and need these operations besides:
//
//   ByteTiles, TritTiles       the counts of tokens to compile the byte and float kernels for
//   ListTiles                  the counts of vectors of tokens for index lists: powers of 2
//   choose(mask, a, b), xor3(a, b, c), majority(a, b, c)      bit by bit
//   count_bits(words)          in each byte
//   code_to_trit(words)        the two low bits less one, as a float; they are never both set
//   to_ints(floats)            of whole numbers

// clang-format off
#include "bitmill/cpu/kernels/ternary/cells.inl"
#include "bitmill/cpu/kernels/ternary/tokens.inl"
#include "bitmill/cpu/kernels/ternary/bytes.inl"
#include "bitmill/cpu/kernels/ternary/floats.inl"
#include "bitmill/cpu/kernels/ternary/popcount.inl"
#include "bitmill/cpu/kernels/ternary/lists.inl"
// clang-format on

template <std::size_t... T>
constexpr TritKernels make_byte_kernels(std::index_sequence<T...>) {
  return {.form = TokenForm::bytes,
          .round = round_token,
          .fused = {band_height, {T...}, {multiply_bytes_fused<T>...}},
          .fused_limit = 12,
          .from_panel = {band_height, {T...}, {multiply_bytes<T>...}},
          .unpack = unpack_bytes,
          .panel_cell_bytes = sizeof(ByteCell)};
}

template <std::size_t... T>
constexpr TritKernels make_trit_kernels(std::index_sequence<T...>) {
  return {.form = TokenForm::floats,
          .inspect = inspect_token,
          .fused = {band_height, {1}, {multiply_trits_fused}},
          .fused_limit = 2,
          .from_panel = {band_height, {T...}, {multiply_trits<T>...}},
          .unpack = unpack_trits,
          .panel_cell_bytes = sizeof(FloatCell)};
}

template <bool Integers, std::size_t... V>
constexpr TritKernels make_list_kernels(std::index_sequence<V...>) {
  return {.form = Integers ? TokenForm::bytes : TokenForm::floats,
          .round = round_token,
          .inspect = inspect_token,
          .lanes = lanes,
          .from_lists = {band_height, {V...}, {multiply_lists<V, Integers>...}},
          .transpose = Integers ? transpose_bytes : transpose_floats};
}

/// Dense and plane-skipping products share their kernels, and differ in the cells that they list.
template <TernaryKernel Kernel>
const TritKernels& trit_kernels(Activations activations) {
  if constexpr (Kernel == TernaryKernel::popcount) {
    static constexpr TritKernels bits{.form = TokenForm::bits,
                                      .from_panel = {band_height, {1}, {multiply_bits}},
                                      .unpack = unpack_bits,
                                      .panel_cell_bytes = sizeof(BitCell)};
    return bits;
  } else if constexpr (Kernel == TernaryKernel::index_lists) {
    static constexpr TritKernels floats = make_list_kernels<false>(ListTiles());
    static constexpr TritKernels bytes = make_list_kernels<true>(ListTiles());
    return activations == Activations::f32 ? floats : bytes;
  } else {
    static constexpr TritKernels floats = make_trit_kernels(TritTiles());
    static constexpr TritKernels bytes = make_byte_kernels(ByteTiles());
    return activations == Activations::f32 ? floats : bytes;
  }
}
