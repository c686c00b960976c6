// Writing the blocks of expanded_layout.hpp, a vector of rows at a time.

/// The sink that makes the words of one such block.
template <Format F>
struct ExpandedBlock {
  static constexpr Layout layout = expanded_layout(layout_of<F>);
  static constexpr std::size_t groups = layout.weights / layout.group;

  Floats block_scale;
  Words group_scales[groups];
  Strip strips[layout.weights / 16];

  BITMILL_INLINE void scale(Floats value) { block_scale = value; }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip, Words group_scale) {
    group_scales[k / layout.group] = group_scale;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) strips[k / 16].word[i] = strip.word[i];
  }

  /// Into its lanes of a bundle's block.
  BITMILL_INLINE void store(std::byte* to) const {
    store_word(to, 0, as_words(block_scale));
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < groups / 4; ++i) {
      const Words* four = &group_scales[4 * i];
      store_word(to, 1 + i,
                 lane_bits(four[0], 0, 8) | lane_bits(four[1], 0, 8, 8) |
                     lane_bits(four[2], 0, 8, 16) | lane_bits(four[3], 0, 8, 24));
    }
    BITMILL_NO_UNROLL
    for (std::size_t i = 0; i < layout.weights / 8; ++i) {
      const Strip* two = &strips[i / 4 * 2];
      store_word(to, 1 + groups / 4 + i,
                 bits(two[0].word[i % 4], dropped_bits<F>, 4) |
                     bits(two[1].word[i % 4], dropped_bits<F>, 4, 4));
    }
  }

  static BITMILL_INLINE void store_word(std::byte* block, std::size_t index, const Words& word) {
    std::memcpy(block + 4 * bundle_rows * index, &word, sizeof(word));
  }
};

template <Format F>
void expand_rows(const MicroPanel& source, std::byte* bundle) {
  static_assert(nibbles_lose_nothing<F> &&
                ExpandedBlock<F>::layout.bytes <= longest_expanded_block);
  for (std::size_t row = 0; row < source.rows; row += lanes) {
    const BlockReader<F, Storage::plain> reader(source, row);
    for (std::size_t block = 0; block < source.cols / layout_of<F>.weights; ++block) {
      ExpandedBlock<F> sink;
      reader.prefetch_for(block);
      reader.decode(block, sink);
      sink.store(bundle + block * bundle_rows * ExpandedBlock<F>::layout.bytes + 4 * row);
    }
  }
}
