// The formats that checkpoint.hpp moves integer weights into, whoever made them. They differ only
// in the bits of a code and the length of a block.

/// A code is cut into planes of 4, 2 and 1 bits, the widest holding its lowest bits. Word w of a
/// plane of `width` bits holds `8 / width` consecutive quads: the first in the lowest bits of its
/// four bytes, and so on. Eight-bit codes are one plane, and are stored less 128.
struct CodePlane {
  std::size_t width;
  std::size_t first_bit;  ///< Of the code.

  /// Where a quad's bits lie, counted from the first plane of a block of so many weights.
  constexpr std::size_t word_of(std::size_t quad, std::size_t weights) const {
    return first_bit * weights / 32 + quad * width / 8;
  }
  constexpr std::size_t shift_of(std::size_t quad) const { return quad * width % 8; }
};

/// The second has a width of 0 where there is only one.
constexpr std::array<CodePlane, 2> planes_of(std::size_t code_bits) {
  const std::size_t widest = std::bit_floor(code_bits);
  return {{{widest, 0}, {code_bits - widest, widest}}};
}

/// In place of a bias, these bits say that the ten below them are a zero point.
inline constexpr std::uint32_t zero_point_mark = 0x7C00;

///     half scale | half bias, or a zero point | planes of codes
///
/// A weight is `scale * code + bias`, or `scale * (code - zero)`.
template <std::size_t Bits, std::size_t Weights>
struct AffineBlocks {
  static constexpr std::size_t words = Bits * Weights / 32;

  static constexpr Layout named(const char* name) {
    return {.name = name,
            .weights = Weights,
            .bytes = 4 + 4 * words,
            .codes = Bits == 8 ? Codes::int8 : Codes::biased,
            .max_code = Bits == 8 ? 0 : (1 << Bits) - 1,
            .offset = true,
            .rounded = 32};
  }

  static BITMILL_INLINE void decode(const auto& in, auto& out) {
    const Words head = word(in, 0);
    const Floats scale = low_half(head);
    const Words marked = ((head & splat(zero_point_mark << 16)) + splat(1U << 26)) >> 31;
    const Words zero = (head >> 16) & (splat(0U) - marked) & splat(0x3FFU);
    // Below the bits of -2^23, a whole number is subtracted from it. Each product is exact.
    const Floats steps =
        as_floats(zero | splat(0xCB000000U)) + splat(Bits == 8 ? 0x1p23F + 128 : 0x1p23F);
    out.scale(scale);
    out.offset(steps * scale + high_half(head & (marked - splat(1U))));

    constexpr std::array<CodePlane, 2> planes = planes_of(Bits);
    BITMILL_UNROLL
    for (std::size_t k = 0; k < Weights; k += 16) {
      Strip codes;
      BITMILL_UNROLL
      for (std::size_t i = 0; i < 4; ++i) {
        codes.word[i] = part(in, planes[0], k / 4 + i);
        if constexpr (planes[1].width != 0)
          codes.word[i] = codes.word[i] | part(in, planes[1], k / 4 + i);
      }
      out.codes(k, codes);
    }
  }

 private:
  /// Through strips, which are quick to load. Compilers load each only once.
  static BITMILL_INLINE Words word(const auto& in, std::size_t index) {
    if constexpr (words < 3) {
      return in.lone_word(4 * index);
    } else {
      const std::size_t first = index / 4 * 4 + 3 <= words ? index / 4 * 4 : words - 3;
      return in.strip(4 * first).word[index - first];
    }
  }

  static BITMILL_INLINE Words part(const auto& in, CodePlane plane, std::size_t quad) {
    const Words whole = word(in, 1 + plane.word_of(quad, Weights));
    return Bits == 8 ? whole : bits(whole, plane.shift_of(quad), plane.width, plane.first_bit);
  }
};
