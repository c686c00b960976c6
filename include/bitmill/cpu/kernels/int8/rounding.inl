// Rounding a row of X to 8 bits, a block at a time.

/// How activations become bytes, given the bits of their largest magnitude. With a NaN or an
/// infinity among them the scale is a NaN, which then marks their row of Y whatever the codes are.
struct ByteRounding {
  bool all_zero;
  float scale;
  float inverse = 0;

  BITMILL_INLINE explicit ByteRounding(std::uint32_t largest)
      : all_zero(largest < magnitude_bits(tiny) || largest >= float_infinity),
        scale(std::bit_cast<float>(largest < float_infinity ? 0U : largest | 0x40'0000U)) {
    if (all_zero) return;
    scale = std::bit_cast<float>(largest) / max_activation;
    inverse = max_activation / std::bit_cast<float>(largest);
  }
};

template <std::size_t Count>
BITMILL_INLINE void round_to_bytes(const std::byte* x, float inverse, std::uint32_t* codes) {
  BITMILL_UNROLL
  for (std::size_t k = 0; k < Count; k += lanes)
    store_rounded(codes + k / quad_weights, load_floats(x + k * sizeof(float)) * splat(inverse));
}

/// The bits of the largest magnitude; a NaN is larger than any number.
BITMILL_INLINE std::uint32_t largest_magnitude(const std::byte* x, std::size_t cols) {
  Words most = splat(0U);
  const std::size_t whole = cols - cols % lanes;
  for (std::size_t k = 0; k < whole; k += lanes)
    most = max_int(most, as_words(load_floats(x + k * sizeof(float))) & splat(~float_sign));
  std::uint32_t largest = max_lane(most);
  for (std::size_t k = whole; k < cols; ++k)
    largest = (std::max)(largest, magnitude_bits(read<float>(x + k * sizeof(float))));
  return largest;
}

/// Writes the codes and returns the scale.
template <std::size_t Count>
BITMILL_INLINE float round_block(const std::byte* x, std::uint32_t* codes) {
  const ByteRounding rounding(largest_magnitude(x, Count));
  if (rounding.all_zero) {
    std::memset(codes, 0, Count);
  } else {
    round_to_bytes<Count>(x, rounding.inverse, codes);
  }
  return rounding.scale;
}

/// A block as find_outliers sees it.
template <std::size_t Count>
struct RoundedBlock {
  const std::byte* x;
  std::uint32_t* codes;

  BITMILL_INLINE std::uint32_t code_sum() const { return sum_code_magnitudes<Count>(codes); }
  BITMILL_INLINE std::size_t count_above(std::uint32_t limit) const {
    return count_magnitudes_above<Count>(x, limit);
  }
  BITMILL_INLINE float round_within(std::uint32_t limit) const {
    const auto kept = kept_within<Count>(x, limit);
    return round_block<Count>(reinterpret_cast<const std::byte*>(kept.data()), codes);
  }
};

/// For a block that has been rounded whole. Returns its new scale.
template <std::size_t Count>
BITMILL_NOINLINE float set_outliers_apart(RoundedBlock<Count> block, float scale,
                                          std::size_t first_col, TokenOutliers& list) {
  const std::uint32_t limit = find_outliers(block, Count, scale);
  for (std::size_t k = 0; limit != float_infinity && k < Count; k += word_trits)
    list_outliers(block.x + k * sizeof(float), first_col + k, limit, list);
  return scale;
}

/// Puts a block's codes in the order in which the weights' codes come.
template <std::size_t Count, std::size_t Interleave>
BITMILL_INLINE void interleave_codes(std::uint32_t* codes) {
  constexpr std::size_t run = quad_weights * Interleave;
  auto* bytes = reinterpret_cast<std::byte*>(codes);
  for (std::size_t k = 0; k < Count; k += run) {
    std::byte plain[run];
    std::memcpy(plain, bytes + k, run);
    BITMILL_UNROLL
    for (std::size_t i = 0; i < run; ++i) bytes[k + i] = plain[weight_at(i, Interleave)];
  }
}

/// Over some quads, the sums that a lane's low and high halves meet.
struct PairSums {
  int low;
  int high;
};

template <std::size_t Quads>
BITMILL_INLINE PairSums sum_pairs(const std::uint32_t* codes) {
  std::uint32_t sums = 0;
  for (std::size_t quad = 0; quad < Quads; ++quad) {
    const std::uint32_t biased = codes[quad] ^ 0x80808080;  // 128 more, so that no borrow crosses
    sums += (biased & 0x00FF00FF) + ((biased >> 8) & 0x00FF00FF);
  }
  constexpr int bias = 2 * 128 * Quads;
  return {static_cast<int>(sums & 0xFFFF) - bias, static_cast<int>(sums >> 16) - bias};
}

template <std::size_t Quads>
BITMILL_INLINE int sum_codes(const std::uint32_t* codes) {
  const PairSums sums = sum_pairs<Quads>(codes);
  return sums.low + sums.high;
}

BITMILL_INLINE std::uint32_t make_pair(int low, int high) {
  return (static_cast<std::uint32_t>(low) & 0xFFFF) | (static_cast<std::uint32_t>(high) << 16);
}

template <CodeShape S, std::size_t Run>
BITMILL_INLINE void set_starts(std::uint32_t* words, int zero) {
  for (std::size_t run = 0; run < S.quads() / Run; ++run) {
    std::uint32_t& start = words[ActivationBlock<S>::template start_at<Run>(run)];
    if constexpr (S.dots == Dots::pairs) {
      const PairSums sums = sum_pairs<Run>(words + run * Run);
      start = make_pair(-zero * sums.low, -zero * sums.high);
    } else {
      start = static_cast<std::uint32_t>(-zero * sum_codes<Run>(words + run * Run));
    }
  }
}

/// Whether codes within `reach` of zero could overflow a 16-bit sum over `Run` of these quads.
template <std::size_t Quads, std::size_t Run>
BITMILL_INLINE bool may_overflow(const std::uint32_t* quads, int reach) {
  std::uint32_t magnitudes[Quads];
  for (std::size_t quad = 0; quad < Quads; ++quad) {
    const std::uint32_t negative = (quads[quad] >> 7) & 0x01010101;
    magnitudes[quad] = (quads[quad] ^ (negative * 0xFF)) + negative;
  }
  int most = 0;
  for (std::size_t quad = 0; quad < Quads; quad += Run) {
    const PairSums sums = sum_pairs<Run>(magnitudes + quad);
    most = (std::max)({most, sums.low, sums.high});
  }
  return most * reach > INT16_MAX;
}

/// Whether codes within `reach` of zero could give a group a sum that is not narrow.
template <CodeShape S>
BITMILL_INLINE bool may_be_wide(const std::uint32_t* quads, int reach) {
  int most = 0;
  for (std::size_t quad = 0; quad < S.quads(); quad += S.run) {
    const auto magnitudes = static_cast<int>(sum_code_magnitudes<S.group>(quads + quad));
    const int sum = sum_codes<S.run>(quads + quad);
    most = (std::max)(most, S.has_zero ? magnitudes : (magnitudes + (std::max)(sum, -sum)) / 2);
  }
  return most * reach > INT16_MAX;
}

template <CodeShape S, int Zero, int Reach, std::size_t Interleave>
void round_blocks(const TokenSource& source, std::size_t cols, std::byte* token) {
  using Block = ActivationBlock<S>;
  TokenSource x = source;
  auto* block = reinterpret_cast<Block*>(token);
  auto* const outliers = x.activations == Activations::int8_outliers
                             ? reinterpret_cast<TokenOutliers*>(block + cols / S.weights)
                             : nullptr;
  if (outliers) outliers->count = 0;
  // A loop of its own lets several blocks wait for their divisions at once.
  for (std::size_t i = 0; x.rounded == nullptr && i < cols / S.weights; ++i)
    block[i].scale =
        round_block<S.weights>(x.floats + i * S.weights * sizeof(float), block[i].words);

  for (std::size_t k = 0; k < cols; k += S.weights, ++block) {
    std::uint32_t* words = block->words;
    if (x.rounded == nullptr) {
      const RoundedBlock<S.weights> rounded{x.floats + k * sizeof(float), words};
      if (outliers && may_hold_outliers(rounded.code_sum(), S.weights))
        block->scale = set_outliers_apart(rounded, block->scale, k, *outliers);
    } else {
      std::memcpy(words, x.rounded, S.weights);
      x.rounded += x.rounded_block_bytes;
      block->scale = read<float>(x.rounded - sizeof(float));
    }
    if constexpr (Interleave != 1) interleave_codes<S.weights, Interleave>(words);

    if constexpr (S.has_zero) set_starts<S, S.run>(words, Zero);
    if constexpr (S.has_zero && S.folds) set_starts<S, S.quads()>(words, S.folded_zero);
    if constexpr (S.has_long_runs()) {
      if constexpr (S.has_zero) set_starts<S, 2 * S.run>(words, Zero);
      words[Block::may_overflow_at()] = may_overflow<S.quads(), 2 * S.run>(words, Reach);
    }
    if constexpr (S.narrow == Narrow::mostly)
      words[Block::may_overflow_at()] = may_be_wide<S>(words, Reach);
    if constexpr (S.minimums() != 0) {
      constexpr std::size_t quads = S.group / quad_weights;
      for (std::size_t pair = 0; pair < Block::sum_count; ++pair) {
        const std::uint32_t* group = words + (pair / 2 * 4 + pair % 2) * quads;
        words[Block::sums_at(pair)] =
            make_pair(sum_codes<quads>(group), sum_codes<quads>(group + 2 * quads));
      }
    } else if constexpr (S.offset) {
      words[Block::sums_at(0)] =
          std::bit_cast<std::uint32_t>(static_cast<float>(sum_codes<S.quads()>(words)));
    }
  }
  if (outliers && x.rounded) {
    for (const Outlier outlier : reinterpret_cast<const TokenOutliers*>(x.rounded)->all())
      outliers->add(outlier);
  }
}
