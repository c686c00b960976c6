// The common form that every block format is decoded to, and panels of it.
//
//                lane 0          lane 1                  a panel is [block][panel_vectors]
//   quad 0   | row 0, k 0-3 | row 1, k 0-3 | ...         of these blocks
//   quad 1   | row 0, k 4-7 | row 1, k 4-7 | ...

inline constexpr std::size_t panel_rows = panel_vectors * lanes;
static_assert(panel_rows % bundle_rows == 0);

/// A block's floats and minimums, and the part of a policy's sink that takes them.
template <CodeShape S>
struct BlockFactors {
  Floats factors[S.offset ? 2 : 1];
  Words minimum_pairs[(std::max)(S.minimums() / 2,
                                 std::size_t{1})];  // as in ActivationBlock::sums_at

  BITMILL_INLINE void scale(Floats value) { factors[0] = value; }
  BITMILL_INLINE void offset(Floats value) { factors[1] = value; }
  BITMILL_INLINE void minimums(std::size_t index, Words bytes) {
    minimum_pairs[2 * index] = bytes & splat(0x00FF00FFU);
    minimum_pairs[2 * index + 1] = (bytes >> 8) & splat(0x00FF00FFU);
  }
};

/// A block in memory, and the sink that writes it.
template <CodeShape S>
struct CodeBlock : BlockFactors<S> {
  Words words[S.quads() + S.groups()];  // the codes, then the group scales

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip) {
    BITMILL_UNROLL
    for (std::size_t i = 0; i < 4; ++i)
      skip_bytes(words, k * (sizeof(Words) / quad_weights))[i] = strip.word[i];
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip, Words scale) {
    codes(k, strip);
    if (k % S.group == 0) *skip_bytes(words, scale_offset(k)) = scale;
  }

  /// Of the group that holds weight `k`.
  BITMILL_INLINE Words group_scale_at(std::size_t k) const {
    if constexpr (S.group != 0) return *skip_bytes(words, scale_offset(k));
    return splat(0x00010001U);
  }

 private:
  static BITMILL_INLINE std::size_t scale_offset(std::size_t k) {
    const std::size_t first = k - k % S.group;
    return sizeof(Words) * S.quads() + (sizeof(Words) >= S.group ? first * (sizeof(Words) / S.group)
                                                                 : first / S.group * sizeof(Words));
  }
};

/// The sink for a block that is rounded in parts, each of which becomes a CodeBlock.
template <CodeShape S, std::size_t Parts>
struct CodeParts {
  CodeBlock<S>* first;

  BITMILL_INLINE void scale(Floats value) {
    BITMILL_UNROLL
    for (std::size_t part = 0; part < Parts; ++part) first[part * panel_vectors].scale(value);
  }

  BITMILL_INLINE void offset(Floats value) {
    BITMILL_UNROLL
    for (std::size_t part = 0; part < Parts; ++part) first[part * panel_vectors].offset(value);
  }

  BITMILL_INLINE void codes(std::size_t k, const Strip& strip, auto... scale) {
    first[k / S.weights * panel_vectors].codes(k % S.weights, strip, scale...);
  }
};

/// A block's bytes do not depend on the Dots, so every kind of kernel reads this one.
template <Format F>
inline constexpr CodeShape panel_shape = shape_of(layout_of<F>, Dots::pairs);

template <Format F, Storage S>
BITMILL_NOINLINE void decode_codes(const MicroPanel& source, std::byte* panel) {
  constexpr std::size_t parts = layout_of<F>.weights / layout_of<F>.rounded;
  const std::size_t blocks = source.cols / layout_of<F>.weights;
  const bool prefetches = source.schedule->batches == 0;
  BITMILL_NO_UNROLL
  for (std::size_t vector = 0; vector < panel_vectors; ++vector) {
    const BlockReader<F, S> reader(source, vector * lanes);
    auto* out = reinterpret_cast<CodeBlock<panel_shape<F>>*>(panel) + vector;
    for (std::size_t block = 0; block < blocks; ++block, out += parts * panel_vectors) {
      if (prefetches) reader.prefetch_for(block);
      if constexpr (parts == 1) {
        reader.decode(block, *out);
      } else {
        CodeParts<panel_shape<F>, parts> sink{out};
        reader.decode(block, sink);
      }
    }
  }
}
