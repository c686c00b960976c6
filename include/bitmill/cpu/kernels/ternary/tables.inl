// Trits times many tokens, with no multiplication: the method of the Four Russians.
//
// A byte of W holds four trits, so it has one of 81 values. A table holds what each of them adds to
// a block of tokens, in one cache line, and a row then takes one addition for four columns.
//
// Integer tokens share their lanes, as in x0 + x1 * 2^16. Sums of such lanes are right in every
// field until one overflows, and a pass ends before that.

inline constexpr std::size_t line_vectors = line_words / lanes;

/// One value for each token of a block. `Vector` is Floats or Words.
template <class Vector>
struct Line {
  Vector vectors[line_vectors];
};

/// Reads the 16 columns from `k` of `lanes` tokens, and of those that share their lanes.
template <std::size_t Fields>
BITMILL_INLINE void load_columns(const std::byte* const* tokens, std::size_t k, Words* columns) {
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 16; ++i) columns[i] = splat(0U);
  BITMILL_NO_UNROLL
  for (std::size_t done = 0; done < Fields; ++done) {
    const auto rows = read<RowPointers>(tokens + (Fields - 1 - done) * line_words);
    const Strip codes = Blocks{rows, k / word_trits * sizeof(ByteWord)}.strip(k % word_trits);
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 16; ++i)
      columns[i] = (columns[i] << (32 / Fields)) + byte_to_int(codes.word[i / 4], i % 4);
  }
}

template <std::size_t Fields>
BITMILL_INLINE void load_columns(const std::byte* const* tokens, std::size_t k, Floats* columns) {
  const auto rows = read<RowPointers>(tokens);
  const auto values = field<16 * sizeof(float)>(Blocks{rows, 0}, k * sizeof(float));
  BITMILL_UNROLL
  for (std::size_t i = 0; i < 16; ++i) columns[i] = as_floats(values.word[i]);
}

/// Entry `a + 3b` is `(a - 1) * first + (b - 1) * second`.
template <class Vector>
BITMILL_INLINE std::array<Vector, 9> combinations(Vector first, Vector second) {
  const Vector zero{};
  const Vector sum = first + second;
  return {zero - sum, zero - second,  first - second, zero - first, zero,
          first,      second - first, second,         sum};
}

/// Fills the tables for the four bytes of a half cell, whose first column is `k`.
template <class Vector, std::size_t Fields>
BITMILL_NOINLINE void build_tables(const std::byte* const* tokens, std::size_t k,
                                   Line<Vector>* tables) {
  Vector x[line_vectors][16];
  BITMILL_NO_UNROLL
  for (std::size_t v = 0; v < line_vectors; ++v) load_columns<Fields>(tokens + v * lanes, k, x[v]);

  BITMILL_NO_UNROLL
  for (std::size_t byte = 0; byte < 4; ++byte) {
    std::array<Vector, 9> low[line_vectors];
    std::array<Vector, 9> high[line_vectors];
    BITMILL_UNROLL
    for (std::size_t v = 0; v < line_vectors; ++v) {
      low[v] = combinations(x[v][byte], x[v][4 + byte]);
      high[v] = combinations(x[v][8 + byte], x[v][12 + byte]);
    }
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < 9; ++i, tables += 9) {
      BITMILL_UNROLL
      for (std::size_t j = 0; j < 9; ++j) {
        BITMILL_UNROLL
        for (std::size_t v = 0; v < line_vectors; ++v)
          tables[j].vectors[v] = low[v][j] + high[v][i];
      }
    }
  }
}

/// For each row of a half cell, where in their tables the entries lie that its four bytes pick.
struct Picks {
  Words offsets[2][bundle_vectors];  // 16 bits each: for bytes 0 and 2, then for 1 and 3

  BITMILL_INLINE void find(const std::byte* half_cell) {
    BITMILL_UNROLL
    for (std::size_t v = 0; v < bundle_vectors; ++v) {
      const Words codes = as_words(load_floats(half_cell + v * sizeof(Words)));
      const Words nines = codes - ((codes >> 2) & splat_byte(0x33));  // from base 4 to base 3
      const Words high = bits(nines, 4, 4);
      const Words entries = nines + high - (high << 3);
      offsets[0][v] = (entries << 6) & splat(0x3FC03FC0U);
      offsets[1][v] = (entries >> 2) & splat(0x3FC03FC0U);
    }
  }

  BITMILL_INLINE std::size_t offset(std::size_t row, std::size_t byte) const {
    const auto* lanes_of_byte = reinterpret_cast<const std::byte*>(offsets[byte % 2]);
    return read<std::uint16_t>(lanes_of_byte + 4 * row + (byte & 2));
  }
};

/// Adds to each row's sums the four entries that it picks.
template <class Vector>
BITMILL_NOINLINE void add_entries(const std::byte* half_cells, std::size_t bundle_bytes,
                                  std::size_t bundles, const Line<Vector>* tables,
                                  Line<Vector>* sums) {
  // With a base for each vector of a line, a load can add the offset itself.
  const std::byte* bases[line_vectors];
  BITMILL_UNROLL
  for (std::size_t v = 0; v < line_vectors; ++v) {
    bases[v] = reinterpret_cast<const std::byte*>(&tables->vectors[v]);
    BITMILL_HIDE(bases[v]);
  }
  Picks picks[2];
  picks[0].find(half_cells);
  for (std::size_t bundle = 0; bundle < bundles; ++bundle) {
    prefetch<cache_line>(reinterpret_cast<std::uintptr_t>(half_cells) +
                         (bundle + 8) * bundle_bytes);
    if (bundle + 1 < bundles)
      picks[(bundle + 1) % 2].find(half_cells + (bundle + 1) * bundle_bytes);
    BITMILL_FORGET_MEMORY();
    const Picks& now = picks[bundle % 2];
    BITMILL_UNROLL
    for (std::size_t row = 0; row < bundle_rows; ++row, ++sums) {
      Line<Vector> line;
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4 * line_vectors; ++i) {
        const std::size_t byte = i / line_vectors;
        const std::size_t v = i % line_vectors;
        const std::byte* table = bases[v] + byte * table_entries * cache_line;
        const Vector entry = *reinterpret_cast<const Vector*>(table + now.offset(row, byte));
        line.vectors[v] = byte == 0 ? entry : line.vectors[v] + entry;
      }
      BITMILL_UNROLL
      for (std::size_t v = 0; v < line_vectors; ++v)
        sums->vectors[v] = line.vectors[v] + sums->vectors[v];
    }
  }
}

/// Adds each field of the lanes to the sums of its own token.
template <std::size_t Fields>
BITMILL_INLINE void add_fields(float* sums, Words packed) {
  constexpr int width = 32 / Fields;
  BITMILL_UNROLL
  for (std::size_t field = 0; field + 1 < Fields; ++field) {
    const Words value = shift_right_signed(packed << (32 - width), 32 - width);
    add_to(sums + field * line_words, value);
    packed = shift_right_signed(packed - value, width);
  }
  add_to(sums + (Fields - 1) * line_words, packed);
}

template <std::size_t Fields>
BITMILL_INLINE void add_fields(float* sums, Floats values) {
  add_to(sums, values);
}

template <class Vector, std::size_t Fields>
void multiply_tables(const TritBlock& w, const std::byte* const* tokens, std::byte* panel,
                     float* sums) {
  auto* const tables = reinterpret_cast<Line<Vector>*>(panel);
  Line<Vector>* const partial = tables + 4 * table_entries;
  const std::size_t rows = w.bundles.size() * bundle_rows;
  if (w.words.begin == 0) std::memset(partial, 0, rows * cache_line);

  for (std::size_t half = 0; half < 2 * w.words.size(); ++half) {
    build_tables<Vector, Fields>(tokens, 16 * half, tables);
    const std::byte* const cells =
        w.matrix.bundle_start(w.bundles.begin) + w.matrix.cell_offset(w.words.begin + half / 2);
    add_entries(cells + half % 2 * cache_line, w.matrix.bundle_bytes(), w.bundles.size(), tables,
                partial);
  }

  for (std::size_t row = 0; row < rows; ++row, sums += Fields * line_words) {
    prefetch<Fields * cache_line>(reinterpret_cast<std::uintptr_t>(sums) + 2048);
    BITMILL_UNROLL
    for (std::size_t v = 0; v < line_vectors; ++v)
      add_fields<Fields>(sums + v * lanes, std::exchange(partial[row].vectors[v], Vector{}));
  }
}
