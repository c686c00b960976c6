// Cells decoded for the integer kernels.

/// A cell's codes, decoded.
struct ByteCell {
  Words codes[8][band_vectors];
};

inline void unpack_bytes(const TritBand& cells, std::byte* panel) {
  const TritBand band = cells;
  auto* out = reinterpret_cast<ByteCell*>(panel);
  for (std::size_t visit = 0; visit < band.count; ++visit) {
    const Cell& cell = cell_at(band, visit);
    BITMILL_UNROLL
    for (std::size_t v = 0; v < band_vectors; ++v) {
      const CellWords words = words_of(cell, v);
      BITMILL_UNROLL
      for (std::size_t step = 0; step < 8; ++step) out[visit].codes[step][v] = words.codes(step);
    }
  }
}

/// A cell as two planes, with their bits in the order of a BitWord.
struct BitCell {
  Words zero[band_vectors];
  Words plus[band_vectors];
};

inline void unpack_bits(const TritBand& cells, std::byte* panel) {
  const TritBand band = cells;
  auto* out = reinterpret_cast<BitCell*>(panel);
  const Words low = splat(0x55555555U);
  for (std::size_t visit = 0; visit < band.count; ++visit) {
    const Cell& cell = cell_at(band, visit);
    prefetch_for(band, visit);  // counting has no slots to spare for it
    BITMILL_UNROLL
    for (std::size_t v = 0; v < band_vectors; ++v) {
      // Swaps the first half's high bits with the second's low ones.
      const CellWords words = words_of(cell, v);
      const Words swapped = ((words.halves[0] >> 1) ^ words.halves[1]) & low;
      out[visit].zero[v] = words.halves[0] ^ (swapped << 1);
      out[visit].plus[v] = words.halves[1] ^ swapped;
    }
  }
}
