// What policies read their blocks with. Everything here acts on one block of each of `lanes` rows
// at once, so a policy reads like a description of a single block.

BITMILL_INLINE Words splat_byte(std::uint32_t value) { return splat(value * 0x01010101U); }

/// From each byte, the `width` bits that start at bit `from`, moved to bit `to`.
BITMILL_INLINE Words bits(Words bytes, std::size_t from, std::size_t width, std::size_t to = 0) {
  const Words moved =
      from >= to ? bytes >> static_cast<int>(from - to) : bytes << static_cast<int>(to - from);
  return moved & splat_byte(((1U << width) - 1) << to);
}

/// Byte i of `a`, plus that of `b` or, where bit `4 * nibble + i` is set, minus it. No byte may
/// leave its range. This is a template so that an instruction set's own version is preferred.
template <class = void>
BITMILL_INLINE Words add_or_subtract(Words a, Words b, Words bits, std::size_t nibble) {
  const Words negative = bits_to_bytes(bits, nibble);
  return (b ^ negative) - negative + a;  // the borrows between bytes cancel
}

/// The `width` bits of each lane that start at bit `from`, moved to bit `to`.
BITMILL_INLINE Words lane_bits(Words word, std::size_t from, std::size_t width,
                               std::size_t to = 0) {
  const Words moved =
      from >= to ? word >> static_cast<int>(from - to) : word << static_cast<int>(to - from);
  return moved & splat(((1U << width) - 1) << to);
}

/// `Bytes` consecutive bytes of each row.
template <std::size_t Bytes>
struct Field {
  Words word[Bytes / 4];

  /// The word that holds byte `index`, shifted so that this byte comes first.
  BITMILL_INLINE Words from_byte(std::size_t index) const {
    return word[index / 4] >> static_cast<int>(8 * (index % 4));
  }
};

/// Sixteen bytes: the unit in which blocks are loaded and codes are handed on.
using Strip = Field<16>;

BITMILL_INLINE Strip bits(const Strip& s, std::size_t from, std::size_t width, std::size_t to = 0) {
  return {{bits(s.word[0], from, width, to), bits(s.word[1], from, width, to),
           bits(s.word[2], from, width, to), bits(s.word[3], from, width, to)}};
}

BITMILL_INLINE Strip operator>>(const Strip& s, std::size_t count) {
  const int n = static_cast<int>(count);
  return {{s.word[0] >> n, s.word[1] >> n, s.word[2] >> n, s.word[3] >> n}};
}

BITMILL_INLINE Strip operator|(const Strip& a, const Strip& b) {
  return {
      {a.word[0] | b.word[0], a.word[1] | b.word[1], a.word[2] | b.word[2], a.word[3] | b.word[3]}};
}

/// One block of each row. Offsets count from the block's start, and must stay inside it. A policy
/// may be handed any reader with these functions.
struct Blocks {
  const RowPointers& rows;
  std::size_t start;

  /// The words of a block's head come from one strip, which is quicker than gathering each.
  BITMILL_INLINE Words word(std::size_t offset) const {
    if (lanes == 1 || offset > 4) return load_word(rows, start + offset);
    const Strip head = strip(0);
    return offset % 4 == 0
               ? head.word[offset / 4]
               : head.from_byte(offset) | (head.word[1] << static_cast<int>(32 - 8 * offset));
  }
  /// The same in a block that is shorter than a strip.
  BITMILL_INLINE Words lone_word(std::size_t offset) const {
    return load_word(rows, start + offset);
  }
  BITMILL_INLINE Words first_byte() const { return word(0) & splat(0xFFU); }

  BITMILL_INLINE Floats half(std::size_t offset) const {
    return offset == 0 ? low_half(word(0)) : high_half(word(offset - 2));
  }

  BITMILL_INLINE Strip strip(std::size_t offset) const {
    Strip out;
    load_four_words(rows, start + offset, out.word);
    return out;
  }
};

/// Several strips.
template <std::size_t Bytes>
BITMILL_INLINE Field<Bytes> field(const auto& in, std::size_t offset) {
  Field<Bytes> out;
  BITMILL_UNROLL
  for (std::size_t i = 0; i < Bytes / 16; ++i) {
    const Strip strip = in.strip(offset + 16 * i);
    BITMILL_UNROLL
    for (std::size_t j = 0; j < 4; ++j) out.word[4 * i + j] = strip.word[j];
  }
  return out;
}
