// Trits times float activations, over the cells that a CellList lists.

/// A cell's trits, decoded.
struct FloatCell {
  Floats trits[word_trits][bundle_vectors];
};

/// Four sums a row, by k modulo 4, keep enough multiply-adds in flight for a single token.
inline void multiply_trits_fused(const CellList& cells, const std::byte* /*panel*/,
                                 const std::byte* const* tokens, float* sums) {
  const CellList bundle = cells;
  Floats tile[bundle_vectors][4];
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 4 * bundle_vectors; ++i) tile[i / 4][i % 4] = splat(0.0F);

  for (std::size_t visit = 0; visit < bundle.count; ++visit) {
    const Cell& cell = cell_at(bundle, visit);
    prefetch_for(bundle, visit);
    const std::byte* x = tokens[0] + bundle.visits[visit].word;
    BITMILL_UNROLL
    for (std::size_t k = 0; k < word_trits; ++k) {
      const Floats activation = splat(read<float>(x + k * sizeof(float)));
      BITMILL_UNROLL
      for (std::size_t v = 0; v < bundle_vectors; ++v)
        tile[v][k % 4] = pinned(fma(words_of(cell, v).trit(k), activation, tile[v][k % 4]));
    }
  }

  BITMILL_UNROLL
  for (std::size_t v = 0; v < bundle_vectors; ++v)
    add_to(sums + v * lanes, (tile[v][0] + tile[v][1]) + (tile[v][2] + tile[v][3]));
}

inline void decode_trits(const CellList& cells, std::byte* panel) {
  const CellList bundle = cells;
  auto* out = reinterpret_cast<FloatCell*>(panel);
  for (std::size_t visit = 0; visit < bundle.count; ++visit) {
    const Cell& cell = cell_at(bundle, visit);
    BITMILL_NO_UNROLL
    for (std::size_t v = 0; v < bundle_vectors; ++v) {
      const CellWords words = words_of(cell, v);
      BITMILL_UNROLL
      for (std::size_t k = 0; k < word_trits; ++k) out[visit].trits[k][v] = words.trit(k);
    }
  }
}

template <std::size_t Tokens>
void multiply_trits(const CellList& bundle, const std::byte* panel, const std::byte* const* tokens,
                    float* sums) {
  const auto* w = reinterpret_cast<const FloatCell*>(panel);
  Floats tile[Tokens * bundle_vectors];
  BITMILL_UNROLL
  for (Floats& sum : tile) sum = splat(0.0F);

  for (std::size_t visit = 0; visit < bundle.count; ++visit) {
    prefetch_for(bundle, visit);
    const std::size_t word = bundle.visits[visit].word;
    for (std::size_t k = 0; k < word_trits; ++k) {
      BITMILL_UNROLL
      for (std::size_t i = 0; i < Tokens * bundle_vectors; ++i) {
        const float x = read<float>(tokens[i / bundle_vectors] + word + k * sizeof(float));
        tile[i] = pinned(fma(w[visit].trits[k][i % bundle_vectors], splat(x), tile[i]));
      }
    }
  }

  BITMILL_UNROLL
  for (std::size_t i = 0; i < Tokens * bundle_vectors; ++i) add_to(sums + i * lanes, tile[i]);
}
