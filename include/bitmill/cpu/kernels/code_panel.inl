// The common form that every block format is decoded to, and panels of it.
//
//                lane 0          lane 1                  a panel is [block][panel_vectors]
//   step 0   | row 0, k 0-3 | row 1, k 0-3 | ...         of these blocks
//   step 1   | row 0, k 4-7 | row 1, k 4-7 | ...

inline constexpr std::size_t panel_rows = panel_vectors * lanes;

/// A block's floats and minimums, and the part of a policy's sink that takes them.
template <CodeShape S>
struct BlockFactors {
  Floats factors[S.offset ? 2 : 1];
  Words minimum_bytes[(std::max)(S.minimums() / 4, std::size_t{1})];

  BITMILL_INLINE void scale(Floats value) { factors[0] = value; }
  BITMILL_INLINE void offset(Floats value) { factors[1] = value; }
  BITMILL_INLINE void minimums(std::size_t index, Words bytes) { minimum_bytes[index] = bytes; }
};

/// A block in memory, and the sink that writes it.
template <CodeShape S>
struct CodeBlock : BlockFactors<S> {
  Words words[S.steps() + S.groups()];  // the codes, then the group scales

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i) words[k / step_weights + i] = strip.word[i];
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip, Words scale) {
    codes(k, strip);
    if (k % S.group == 0) words[S.steps() + k / S.group] = scale;
  }

  /// As a pair.
  BITMILL_INLINE Words group_scale_at(std::size_t step) const {
    if constexpr (S.group != 0) return words[S.steps() + step * step_weights / S.group];
    return splat(0x00010001U);
  }
};

template <Format F>
using CodeBlockOf = CodeBlock<shape_of(layout_of<F>)>;

template <Format F>
BITMILL_NOINLINE void unpack_codes(const Band& band, std::byte* panel) {
  const std::size_t blocks = band.cols / layout_of<F>.weights;
  BITMILL_NO_UNROLL
  for (std::size_t vector = 0; vector < panel_vectors; ++vector) {
    const BlockReader<F> reader(band, vector * lanes);
    CodeBlockOf<F>* out = reinterpret_cast<CodeBlockOf<F>*>(panel) + vector;
    for (std::size_t block = 0; block < blocks; ++block) {
      Policy<F>::decode(reader.fetch(block), out[block * panel_vectors]);
    }
  }
}
