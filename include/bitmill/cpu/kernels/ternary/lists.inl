// Index lists times a transposed tile of X, with one token in each lane.
//
// Rounded activations pass as floats too: a segment's sum of them is far below 2^24, so it is
// exact.

inline void transpose_floats(const std::byte* const* tokens, std::size_t cols, std::size_t width,
                             float* columns) {
  const auto rows = read<RowPointers>(tokens);
  std::size_t k = 0;
  for (; k + 4 <= cols; k += 4) {
    const Strip four = Blocks{rows, 0}.strip(k * sizeof(float));
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i)
      store_floats(columns + (k + i) * width, as_floats(four.word[i]));
  }
  for (; k < cols; ++k)
    store_floats(columns + k * width, as_floats(load_word(rows, k * sizeof(float))));
}

inline void transpose_bytes(const std::byte* const* tokens, std::size_t cols, std::size_t width,
                            float* columns) {
  const auto rows = read<RowPointers>(tokens);
  for (std::size_t k = 0; k < cols; k += 16) {
    const Strip codes = Blocks{rows, k / word_trits * sizeof(ByteWord)}.strip(k % word_trits);
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 16; ++i)
      store_floats(columns + (k + i) * width, byte_to_float(codes.word[i / 4], i % 4));
  }
}

template <std::size_t Vectors, bool Integers>
void multiply_lists(BundleLists lists, const float* columns, float* sums) {
  static constexpr float signs[2] = {1, -1};
  constexpr std::size_t width = Vectors * lanes;
  const std::uint16_t* entry = lists.entries;

  for (std::size_t row = 0; row < bundle_rows; ++row, sums += width) {
    Floats tile[Vectors];
    BITMILL_UNROLL
    for (Floats& sum : tile) sum = splat(0.0F);

    for (const std::uint16_t* const end = entry + lists.counts[row]; entry != end; ++entry) {
      std::size_t code = *entry;
      BITMILL_HIDE(code);  // or g++ computes with 16-bit registers
      const float* column = columns + (code & ~std::size_t{1}) * (width / 2);
      const Floats sign = splat(signs[code % 2]);
      BITMILL_UNROLL
      for (std::size_t v = 0; v < Vectors; ++v)
        tile[v] = fma(load_floats(column + v * lanes), sign, tile[v]);
    }

    BITMILL_UNROLL
    for (std::size_t v = 0; v < Vectors; ++v) {
      if constexpr (Integers) {
        add_to(sums + v * lanes, to_ints(tile[v]));
      } else {
        add_to(sums + v * lanes, tile[v]);
      }
    }
  }
}
