// Reading cells, and keeping sums, a vector of rows at a time.

inline constexpr std::size_t bundle_vectors = bundle_rows / lanes;

/// One word of a vector's rows.
struct CellWords {
  Words halves[2];

  /// Each trit of four consecutive k, plus one.
  BITMILL_INLINE Words codes(std::size_t quad) const {
    return bits(halves[quad / 4], 2 * (quad % 4), 2);
  }

  BITMILL_INLINE Floats trit(std::size_t k) const {
    return code_to_trit(halves[k / 16] >> static_cast<int>(8 * (k % 4) + 2 * (k % 16 / 4)));
  }
};

BITMILL_INLINE const Cell& cell_at(const CellList& bundle, std::size_t visit) {
  return *reinterpret_cast<const Cell*>(bundle.start + bundle.visits[visit].cell);
}

/// Best called while multiplying. While decoding, the requests
/// come in one burst, with no work to hide the wait behind.
BITMILL_INLINE void prefetch_for(const CellList& bundle, std::size_t visit) {
  prefetch<sizeof(Cell), Cache::l2>(bundle.ahead_start + bundle.ahead_visits[visit].cell);
}

BITMILL_INLINE CellWords words_of(const Cell& cell, std::size_t vector) {
  return {{as_words(load_floats(&cell.halves[0][vector * lanes])),
           as_words(load_floats(&cell.halves[1][vector * lanes]))}};
}

BITMILL_INLINE void add_to(float* sums, Floats more) {
  store_floats(sums, load_floats(sums) + more);
}

/// Integer sums lie in the same memory as float ones would.
BITMILL_INLINE void add_to(float* sums, Words more) {
  store_floats(sums, as_floats(as_words(load_floats(sums)) + more));
}
