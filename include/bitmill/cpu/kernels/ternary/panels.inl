// Cells decoded for the integer kernels.

/// A cell's codes, decoded.
struct ByteCell {
  Words codes[8][bundle_vectors];
};

inline void decode_bytes(const CellList& cells, std::byte* panel) {
  const CellList bundle = cells;
  auto* out = reinterpret_cast<ByteCell*>(panel);
  for (std::size_t visit = 0; visit < bundle.count; ++visit) {
    const Cell& cell = cell_at(bundle, visit);
    BITMILL_UNROLL
    for (std::size_t v = 0; v < bundle_vectors; ++v) {
      const CellWords words = words_of(cell, v);
      BITMILL_UNROLL
      for (std::size_t quad = 0; quad < 8; ++quad) out[visit].codes[quad][v] = words.codes(quad);
    }
  }
}

/// A cell as two planes, with their bits in the order of a BitWord.
struct BitCell {
  Words zero[bundle_vectors];
  Words plus[bundle_vectors];
};

template <bool Prefetches>
void decode_bits(const CellList& cells, std::byte* panel) {
  const CellList bundle = cells;
  auto* out = reinterpret_cast<BitCell*>(panel);
  const Words low = splat(0x55555555U);
  for (std::size_t visit = 0; visit < bundle.count; ++visit) {
    const Cell& cell = cell_at(bundle, visit);
    if constexpr (Prefetches) prefetch_for(bundle, visit);
    BITMILL_UNROLL
    for (std::size_t v = 0; v < bundle_vectors; ++v) {
      // Swaps the first half's high bits with the second's low ones.
      const CellWords words = words_of(cell, v);
      const Words swapped = ((words.halves[0] >> 1) ^ words.halves[1]) & low;
      out[visit].zero[v] = words.halves[0] ^ (swapped << 1);
      out[visit].plus[v] = words.halves[1] ^ swapped;
    }
  }
}
