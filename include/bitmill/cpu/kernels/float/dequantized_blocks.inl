// Block formats times activations that stay floats, through a panel of dequantized weights.
//
// Each run of 64 products is summed from zero with fused multiply-adds, and the runs are added in
// ascending k. That rounds less than one long chain would.

inline constexpr std::size_t column_run = 64;
inline constexpr std::size_t column_panel_cols = 256;  // the longest block

/// One k of a panel's rows.
struct Column {
  Floats vectors[panel_vectors];
};

/// The signed byte at `index` of each lane.
BITMILL_INLINE Words byte_to_int(Words bytes, std::size_t index) {
  return shift_right_signed(bytes << static_cast<int>(24 - 8 * index), 24);
}
BITMILL_INLINE Floats byte_to_float(Words bytes, std::size_t index) {
  return to_floats(byte_to_int(bytes, index));
}

/// Evaluates Layout's formula over a block.
template <std::size_t Interleave, CodeShape S>
void expand_block(const CodeBlock<S>& block, int zero, Column* out, std::size_t vector) {
  const Words zeros = splat_byte(static_cast<std::uint32_t>(zero));
  for (std::size_t k = 0; k < S.weights; k += 16) {
    const Words group_scale = block.group_scale_at(k);
    const Floats scale = block.factors[0] *
                         (S.float_groups ? as_floats(group_scale) : byte_to_float(group_scale, 0));
    Floats offset = splat(0.0F);
    if constexpr (S.offset) offset = block.factors[1];
    if constexpr (S.minimums() != 0) {
      const std::size_t group = k / S.group;
      offset = offset * byte_to_float(block.minimum_pairs[group / 4 * 2 + group % 2], group & 2);
    }
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 16; ++i) {
      const Words codes = block.words[(k + i) / quad_weights];
      const Floats code = byte_to_float(S.has_zero ? sub_bytes(codes, zeros) : codes, i % 4);
      out[weight_at(k + i, Interleave)].vectors[vector] =
          S.offset ? fma(code, scale, offset) : code * scale;
    }
  }
}

/// Going through the panel of codes saves compiling each format's decoder a third time.
template <Format F, Storage S>
void decode_columns(const MicroPanel& source, std::byte* panel) {
  constexpr Layout layout = layout_of<F>;
  static_assert(column_panel_cols % layout.weights == 0);
  CodeBlock<panel_shape<F>> blocks[column_panel_cols / layout.rounded * panel_vectors];
  decode_codes<F, S>(source, reinterpret_cast<std::byte*>(blocks));
  for (std::size_t i = 0; i < source.cols / layout.rounded * panel_vectors; ++i) {
    Column* columns = reinterpret_cast<Column*>(panel) + i / panel_vectors * layout.rounded;
    expand_block<layout.interleave>(blocks[i], layout.zero, columns, i % panel_vectors);
  }
}

/// Sums from zero the products of every `Step`-th of some columns. `w` is the first of them.
template <std::size_t Tokens, std::size_t Step>
BITMILL_INLINE void sum_columns(const Column* w, const std::byte* const* tokens, Range cols,
                                Floats* tile) {
  BITMILL_UNROLL
  for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) tile[i] = splat(0.0F);
  for (std::size_t k = cols.begin; k < cols.end; k += Step) {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
      const float x = read<float>(tokens[i / panel_vectors] + k * sizeof(float));
      tile[i] = fma(w[k - cols.begin].vectors[i % panel_vectors], splat(x), tile[i]);
    }
  }
  BITMILL_FORGET_MEMORY();
}

template <std::size_t Tokens>
void multiply_columns(const MicroPanel& source, const std::byte* panel,
                      const std::byte* const* tokens, float* sums) {
  const Range all{0, source.cols};
  const auto* w = reinterpret_cast<const Column*>(panel);
  for (std::size_t first = 0; first < all.end; first += column_run) {
    Floats tile[Tokens * panel_vectors];
    sum_columns<Tokens, 1>(w + first, tokens, all.piece(first, column_run), tile);
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Tokens * panel_vectors; ++i) {
      store_floats(sums + i * lanes, load_floats(sums + i * lanes) + tile[i]);
    }
  }
}
