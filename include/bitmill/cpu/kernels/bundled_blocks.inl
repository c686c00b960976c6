// Reading packed weights, where a word of every row is one load. See packed_layout.hpp.

/// Like Blocks.
template <Format F, Storage S>
struct BundledBlocks {
  static constexpr BlockCut cut{stored_layout<F, S>};

  const std::byte* words;
  const std::byte* spare;

  BITMILL_INLINE Words word(std::size_t offset) const {
    const std::size_t past = (offset + 4 - cut.lead) % 4;  // from the start of a stored word
    if (past == 0) return whole(offset);
    const Words low = offset < cut.lead ? spare_bytes() << static_cast<int>(32 - 8 * cut.spare)
                                        : whole(offset - past);
    const Words high =
        offset + 4 - past == cut.lead + 4 * cut.words ? spare_bytes() : whole(offset + 4 - past);
    return (low >> static_cast<int>(8 * past)) | (high << static_cast<int>(32 - 8 * past));
  }

  BITMILL_INLINE Words first_byte() const {
    return cut.lead == 1 ? spare_bytes() : word(0) & splat(0xFFU);
  }

  BITMILL_INLINE Floats half(std::size_t offset) const {
    if (cut.spare == 2 && offset == (cut.lead != 0 ? 0 : 4 * cut.words))
      return load_halves_along(spare_runs().data(), 0);
    return offset == 0 ? low_half(word(0)) : high_half(word(offset - 2));
  }

  BITMILL_INLINE Strip strip(std::size_t offset) const {
    return {{word(offset), word(offset + 4), word(offset + 8), word(offset + 12)}};
  }

 private:
  BITMILL_INLINE Words whole(std::size_t offset) const {
    return as_words(load_floats(words + bundle_rows * (offset - cut.lead)));
  }

  /// The spare bytes, cut into what load_along takes for rows.
  BITMILL_INLINE std::array<const std::byte*, lanes / lanes_along> spare_runs() const {
    std::array<const std::byte*, lanes / lanes_along> runs;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < lanes / lanes_along; ++i)
      runs[i] = spare + i * lanes_along * cut.spare;
    return runs;
  }

  BITMILL_INLINE Words spare_bytes() const {
    return load_along<std::conditional_t<cut.spare == 1, std::uint8_t, std::uint16_t>>(
        spare_runs().data(), 0);
  }
};

/// The policy of every expanded_layout.
template <Format F>
BITMILL_INLINE void decode_expanded(const auto& in, auto& out) {
  constexpr Layout layout = layout_of<F>;
  constexpr std::size_t groups = layout.weights / layout.group;
  out.scale(as_floats(in.word(0)));
  BITMILL_NO_UNROLL
  for (std::size_t four = 0; four < groups / 4; ++four) {
    const Words scales = in.word(4 + 4 * four);
    BITMILL_UNROLL
    for (std::size_t i = 0; i < layout.group / 4; ++i) {
      const Strip bytes = in.strip(4 + groups + 2 * layout.group * four + i / 2 * 16);
      out.codes(4 * layout.group * four + 16 * i,
                translated_nibbles(bytes, i % 2, code_of_nibble<F>),
                byte_as_pair(scales, 16 * i / layout.group));
    }
  }
}
