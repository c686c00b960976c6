// Panels of dequantized weights, for activations that stay floats.

/// One k of a panel's rows.
struct FloatColumn {
  Floats vectors[panel_vectors];
};

/// The sink that stores a float format's weights.
struct ColumnSink {
  FloatColumn* columns;
  std::size_t vector;

  BITMILL_INLINE void weight(std::size_t k, Floats value) const {
    columns[k].vectors[vector] = value;
  }
};

/// The signed byte at `index` of each lane.
BITMILL_INLINE Floats byte_to_float(Words bytes, std::size_t index) {
  return to_floats(shift_right_signed(bytes << static_cast<int>(24 - 8 * index), 24));
}

/// Evaluates Layout's formula over a block.
template <CodeShape S>
void expand_block(const CodeBlock<S>& block, int zero, ColumnSink out) {
  const Words zeros = splat_byte(static_cast<std::uint32_t>(zero));
  for (std::size_t k = 0; k < S.weights; k += 16) {
    const Floats scale =
        block.factors[0] * byte_to_float(block.group_scale_at(k / step_weights), 0);
    Floats offset = splat(0.0F);
    if constexpr (S.offset) offset = block.factors[1];
    if constexpr (S.minimums() != 0) {
      const std::size_t group = k / S.group;
      offset = offset * byte_to_float(block.minimum_bytes[group / 4], group % 4);
    }
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 16; ++i) {
      const Words codes = block.words[(k + i) / step_weights];
      const Floats code = byte_to_float(S.has_zero ? sub_bytes(codes, zeros) : codes, i % 4);
      out.weight(k + i, S.offset ? fma(code, scale, offset) : code * scale);
    }
  }
}

template <Format F>
void unpack_floats(const Band& band, std::byte* panel) {
  constexpr Layout layout = layout_of<F>;
  auto* columns = reinterpret_cast<FloatColumn*>(panel);

  if constexpr (layout.codes == Codes::floats) {
    typename BandReader<F>::Padding padding;
    BITMILL_NO_UNROLL
    for (std::size_t vector = 0; vector < panel_vectors; ++vector) {
      BandReader<F> reader(band, vector);
      for (std::size_t k = 0; k < band.cols; k += Layout::float_run) {
        if (band.cols - k < Layout::float_run) reader.pad_last(band.cols - k, padding);
        ColumnSink sink{columns + k, vector};
        Policy<F>::decode(reader.next(), sink);
      }
    }
  } else {
    // Going through the code panel saves compiling each format's decoder a third time.
    constexpr std::size_t chunk = (std::max)(layout.weights, std::size_t{256});
    CodeBlockOf<F> blocks[chunk / layout.weights * panel_vectors];
    for (std::size_t k = 0; k < band.cols; k += chunk) {
      const std::size_t cols = (std::min)(chunk, band.cols - k);
      const std::uintptr_t ahead = band.prefetch + k / layout.weights * layout.bytes * panel_rows;
      unpack_codes<F>({band.w, band.first_row, band.first_col + k, cols, ahead},
                      reinterpret_cast<std::byte*>(blocks));
      for (std::size_t i = 0; i < cols / layout.weights * panel_vectors; ++i) {
        expand_block(blocks[i], layout.zero,
                     {columns + k + i / panel_vectors * layout.weights, i % panel_vectors});
      }
    }
  }
}
