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

  BITMILL_INLINE Words lone_word(std::size_t offset) const { return word(offset); }

  BITMILL_INLINE Words first_byte() const {
    return cut.lead == 1 ? spare_bytes() : word(0) & splat(0xFFU);
  }

  BITMILL_INLINE Floats half(std::size_t offset) const {
    if (cut.spare == 2 && offset == (cut.lead != 0 ? 0 : 4 * cut.words))
      return load_halves_along(AdjacentRows{spare}, 0);
    return offset == 0 ? low_half(word(0)) : high_half(word(offset - 2));
  }

  BITMILL_INLINE Strip strip(std::size_t offset) const {
    return {{word(offset), word(offset + 4), word(offset + 8), word(offset + 12)}};
  }

 private:
  BITMILL_INLINE Words whole(std::size_t offset) const {
    return as_words(load_floats(words + bundle_rows * (offset - cut.lead)));
  }

  BITMILL_INLINE Words spare_bytes() const {
    return load_along<std::conditional_t<cut.spare == 1, std::uint8_t, std::uint16_t>>(
        AdjacentRows{spare}, 0);
  }
};
