// Outliers times their columns of a panel.

/// The values that expand_block gives one position, in fewer operations for one that varies.
template <int Zero, CodeShape S>
BITMILL_INLINE Floats weights_at(const CodeBlock<S>& block, std::size_t position) {
  const Words codes = block.words[position / quad_weights];
  const Floats code =
      byte_to_float(Zero == 0 ? codes : sub_bytes(codes, splat_byte(Zero)), position % 4);
  Floats scale = block.factors[0];
  if constexpr (S.group != 0) {
    const Words group_scale = block.words[S.quads() + position / S.group];
    scale = scale * (S.float_groups ? as_floats(group_scale)
                                    : to_floats(shift_right_signed(group_scale, 16)));
  }
  if constexpr (S.minimums() != 0) {
    const std::size_t group = position / S.group;
    const Words minimum =
        widen_pairs(block.minimum_pairs[group / 4 * 2 + group % 2], splat(1U << (8 * (group & 2))));
    return fma(code, scale, block.factors[1] * to_floats(minimum));
  } else if constexpr (S.offset) {
    return fma(code, scale, block.factors[1]);
  } else {
    return code * scale;
  }
}

/// For `Count` vectors of rows, of the `Vectors` that the panel and the sums have.
template <CodeShape S, int Zero, std::size_t Interleave, std::size_t Vectors, std::size_t Count>
BITMILL_INLINE void add_outlier_columns(const RunOutliers& outliers, const CodeBlock<S>* panel,
                                        float* sums) {
  const RunOutliers::Term* const terms = outliers.terms.data();
  std::size_t next = 0;
  for (const RunOutliers::Column column : outliers.columns) {
    const CodeBlock<S>* const blocks = panel + column.col / S.weights * Vectors;
    const std::size_t position = position_of(column.col % S.weights, Interleave);
    Floats weights[Count];
    BITMILL_UNROLL
    for (std::size_t v = 0; v < Count; ++v) weights[v] = weights_at<Zero>(blocks[v], position);
    do {
      const Floats value = splat(terms[next].value);
      float* const own = sums + terms[next].token * Vectors * lanes;
      BITMILL_UNROLL
      for (std::size_t v = 0; v < Count; ++v)
        store_floats(own + v * lanes, fma(weights[v], value, load_floats(own + v * lanes)));
    } while (++next != column.end);
  }
}

/// An AddOutliers for a panel that is [block][Vectors].
template <CodeShape S, int Zero, std::size_t Interleave, std::size_t Vectors>
void add_outliers(const RunOutliers& outliers, const std::byte* panel, std::size_t rows,
                  float* sums) {
  constexpr std::size_t count = (std::min)(Vectors, std::size_t{4});
  const auto* const blocks = reinterpret_cast<const CodeBlock<S>*>(panel);
  if constexpr (count == 4) {
    if (rows <= 2 * lanes)
      return add_outlier_columns<S, Zero, Interleave, Vectors, 2>(outliers, blocks, sums);
  }
  for (std::size_t v = 0; v * lanes < rows; v += count)
    add_outlier_columns<S, Zero, Interleave, Vectors, count>(outliers, blocks + v,
                                                             sums + v * lanes);
}
