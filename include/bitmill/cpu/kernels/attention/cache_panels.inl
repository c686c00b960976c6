// Decoding a block of the cache into panels of floats, through the formats' policies. Keys get a
// lane each, as the rows of weights do. The lanes of values run along their rows.

/// A word of each lane's row, from which the policy of a float format loads one element.
struct RowWords {
  Words word;
};

template <class Unsigned>
BITMILL_INLINE Words load_along(RowWords rows, std::size_t offset) {
  if constexpr (sizeof(Unsigned) == 4) return rows.word;
  return offset == 0 ? rows.word & splat(0xFFFFU) : rows.word >> 16;
}

BITMILL_INLINE Floats load_halves_along(RowWords rows, std::size_t offset) {
  return offset == 0 ? low_half(rows.word) : high_half(rows.word);
}

/// The sink for blocks without groups or offsets. All its products are exact.
template <Format F>
struct CodeWeights {
  static constexpr Layout layout = layout_of<F>;
  static_assert(layout.group == 0 && !layout.offset && layout.interleave == 1);

  Floats factor;

  BITMILL_INLINE void scale(Floats value) { factor = value * splat(0x1p-24F); }

  /// For the code in one byte of each lane. It is converted where it fills the highest byte.
  BITMILL_INLINE Floats weight(Words codes, std::size_t byte) const {
    if constexpr (layout.zero != 0) codes = sub_bytes(codes, splat_byte(layout.zero));
    const Words highest = codes << static_cast<int>(24 - 8 * byte);
    return to_floats(byte == 0 ? highest : highest & splat(0xFF000000U)) * factor;
  }
};

template <Format F>
struct KeySink : CodeWeights<F> {
  float* to;

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) const {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 16; ++i)
      store_floats(to + (k + i) * key_block, this->weight(strip.word[i / 4], i % 4));
  }
};

/// The bytes of a head that are decoded at once.
template <Format F>
inline constexpr std::size_t key_step =
    layout_of<F>.codes == Codes::floats ? 16 : layout_of<F>.bytes;

template <Format F>
void decode_keys(const CacheBlock& source) {
  constexpr Layout layout = layout_of<F>;
  constexpr std::size_t step_weights = key_step<F> / layout.bytes * layout.weights;
  const CacheBlock block = source;
  RowsAhead ahead = *block.ahead;
  const std::size_t bytes = block.width / layout.weights * layout.bytes;
  for (std::size_t key = 0; key < key_block; key += lanes) {
    const auto rows = read<RowPointers>(block.rows + key);
    float* to = block.panel + key;
    for (std::size_t at = 0; at < bytes; at += key_step<F>, to += step_weights * key_block) {
      BITMILL_UNROLL
      for (std::size_t i = 0; i < step_weights * lanes; i += 128) ahead.next();
      const Blocks in{rows, block.head_at + at};
      if constexpr (layout.codes == Codes::floats) {
        const Strip strip = in.strip(0);
        BITMILL_UNROLL
        for (std::size_t i = 0; i < step_weights; ++i) {
          const std::size_t byte = i * layout.bytes;
          store_floats(to + i * key_block,
                       Policy<F>::load(RowWords{strip.word[byte / 4]}, byte % 4));
        }
      } else {
        KeySink<F> sink{{}, to};
        Policy<F>::decode(in, sink);
      }
    }
  }
  *block.ahead = ahead;
}

/// Like decode_keys for 16-bit floats, but the panel is left in that format.
template <class = void>
void transpose_keys(const CacheBlock& source) {
  constexpr std::size_t panel_row = key_block * 2;
  const CacheBlock block = source;
  RowsAhead ahead = *block.ahead;
  for (std::size_t key = 0; key < key_block; key += lanes) {
    const auto rows = read<RowPointers>(block.rows + key);
    std::byte* to = reinterpret_cast<std::byte*>(block.panel) + key * 2;
    for (std::size_t at = 0; at < block.width * 2; at += 16) {
      ahead.next();
      const Strip strip = Blocks{rows, block.head_at + at}.strip(0);
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i, to += 2 * panel_row)
        store_halves_apart(to, to + panel_row, strip.word[i]);
    }
  }
  *block.ahead = ahead;
}

/// Reads one block like Blocks, but spreads a strip over the lanes, a byte to each. That suits the
/// policies which treat all the bytes of a strip alike.
struct SpreadBlock {
  static constexpr std::size_t words = 16 / lanes;

  const std::byte* start;

  BITMILL_INLINE Floats half(std::size_t offset) const {
    return splat_half(read<std::uint16_t>(start + offset));
  }

  BITMILL_INLINE Strip strip(std::size_t offset) const {
    Strip out{};
    BITMILL_UNROLL
    for (std::size_t i = 0; i < words; ++i)
      out.word[i] = load_along<std::uint8_t>(AdjacentRows{start}, offset + i * lanes);
    return out;
  }
};

template <Format F>
struct ValueSink : CodeWeights<F> {
  float* to;

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) const {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < SpreadBlock::words; ++i)
      store_floats(to + k + i * lanes, this->weight(strip.word[i], 0));
  }
};

/// Where a column of the first key's values lies in their panels.
constexpr std::size_t value_at(std::size_t col) {
  return col / key_block * key_block * key_block + col % key_block;
}

template <Format F>
void decode_values(const CacheBlock& source) {
  constexpr Layout layout = layout_of<F>;
  const CacheBlock block = source;
  RowsAhead ahead = *block.ahead;
  float* panels = block.panel;
  for (std::size_t key = 0; key < key_block; ++key, panels += key_block) {
    const std::byte* from = block.rows[key] + block.head_at;
    if (key % 2 == 0 || block.width > key_block) ahead.next();
    if constexpr (layout.codes == Codes::floats) {
      std::size_t col = 0;
      for (; col + key_block <= block.width; col += key_block) {
        BITMILL_UNROLL
        for (std::size_t i = 0; i < key_block; i += lanes) {
          store_floats(panels + col * key_block + i,
                       Policy<F>::load(AdjacentRows{from}, (col + i) * layout.bytes));
        }
      }
      // Sixteen lanes get the last eight columns twice.
      for (; col < block.width; col += lanes) {
        const std::byte* const parts[2]{from,
                                        col + lanes > block.width ? from : from + 8 * layout.bytes};
        store_floats(panels + value_at(col), Policy<F>::load(+parts, col * layout.bytes));
      }
    } else {
      for (std::size_t col = 0; col < block.width; col += layout.weights, from += layout.bytes) {
        ValueSink<F> sink{{}, panels + value_at(col)};
        Policy<F>::decode(SpreadBlock{from}, sink);
      }
    }
  }
  *block.ahead = ahead;
}
