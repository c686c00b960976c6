// The kernels of attention. They need these operations beyond those of ../kernels.inl:
//
//   a / b                  for Floats
//   larger(a, b)           a NaN if b is one
//   largest_lane(a)        as a float
//   splat_half(bits)       as a float
//   store_halves_apart(low, high, words)      the lanes' low 16 bits, and their high ones

// clang-format off
#include "bitmill/cpu/kernels/attention/cache_panels.inl"
#include "bitmill/cpu/kernels/attention/softmax.inl"
// clang-format on

inline constexpr std::size_t tile_queries = 6;
inline constexpr std::size_t tile_vectors = lanes == 16 ? 4 : 2;

/// Scores are summed in runs of so many columns, which rounds less than one long chain would.
inline constexpr std::size_t score_run = 32;

// The right side of a product: [depth][64].

struct FloatPanel {
  const float* floats;

  BITMILL_INLINE Floats load(std::size_t row, std::size_t col) const {
    return load_floats(floats + row * key_block + col);
  }
};

/// Rows of F16, each from byte `first`.
struct HalfRows {
  const std::byte* const* rows;
  std::size_t first;

  BITMILL_INLINE Floats load(std::size_t row, std::size_t col) const {
    return Policy<Format::F16>::load(AdjacentRows{rows[row] + first}, col * 2);
  }
};

/// sums = sums * keep + a * b, or without `keep` just the product. That is summed from zero, in
/// ascending order.
template <class Right>
struct SmallProduct {
  const float* a;
  std::size_t a_stride;
  Right b;
  std::size_t depth;
  float* sums;
  std::size_t sum_stride;
  const float* keep;  ///< One for each query.
  RowsAhead* ahead;
};

template <class Right, std::size_t Queries, std::size_t Vectors>
void multiply_tile(const SmallProduct<Right>& product, std::size_t first, std::size_t col) {
  // Whole tiles of a panel mean many queries, which leave memory time enough.
  constexpr bool prefetches = Queries < tile_queries || !std::is_same_v<Right, FloatPanel>;
  const SmallProduct<Right> p = product;
  const float* const a = p.a + first * p.a_stride;
  RowsAhead ahead = *p.ahead;
  Floats tile[Queries * Vectors];
  BITMILL_UNROLL
  for (Floats& sum : tile) sum = splat(0.0F);
  for (std::size_t i = 0; i < p.depth; ++i) {
    if (prefetches && i % 2 == 0) ahead.next();
    Floats row[Vectors];
    BITMILL_UNROLL
    for (std::size_t v = 0; v < Vectors; ++v) row[v] = pinned(p.b.load(i, col + v * lanes));
    BITMILL_UNROLL
    for (std::size_t q = 0; q < Queries; ++q) {
      const Floats factor = splat(a[q * p.a_stride + i]);
      BITMILL_UNROLL
      for (std::size_t v = 0; v < Vectors; ++v)
        tile[q * Vectors + v] = fma(row[v], factor, tile[q * Vectors + v]);
    }
  }
  if constexpr (prefetches) *p.ahead = ahead;

  float* sums = p.sums + first * p.sum_stride + col;
  BITMILL_UNROLL
  for (std::size_t q = 0; q < Queries; ++q, sums += p.sum_stride) {
    Floats* const row = tile + q * Vectors;
    if (p.keep != nullptr) {
      const Floats keep = splat(p.keep[first + q]);
      BITMILL_UNROLL
      for (std::size_t v = 0; v < Vectors; ++v)
        row[v] = fma(load_floats(sums + v * lanes), keep, row[v]);
    }
    BITMILL_UNROLL
    for (std::size_t v = 0; v < Vectors; ++v) store_floats(sums + v * lanes, row[v]);
  }
}

/// For some queries, and the columns from `col` up to `cols`.
template <class Right, std::size_t Vectors = tile_vectors>
void multiply_tiles(const SmallProduct<Right>& product, std::size_t queries, std::size_t cols,
                    std::size_t col = 0) {
  static constexpr std::array tiles{
      multiply_tile<Right, 1, Vectors>, multiply_tile<Right, 2, Vectors>,
      multiply_tile<Right, 3, Vectors>, multiply_tile<Right, 4, Vectors>,
      multiply_tile<Right, 5, Vectors>, multiply_tile<Right, tile_queries, Vectors>};
  for (; col + (Vectors - 1) * lanes < cols; col += Vectors * lanes) {
    for (std::size_t first = 0; first < queries;) {
      const std::size_t left = queries - first;  // the last two tiles share about evenly
      const std::size_t count =
          left <= tile_queries ? left : (std::min)(tile_queries, (left + 1) / 2);
      tiles[count - 1](product, first, col);
      first += count;
    }
  }
  if constexpr (Vectors > 1) {
    if (col < cols) multiply_tiles<Right, Vectors / 2>(product, queries, cols, col);
  }
}

/// `InPlace` is for F16, where converting in the tiles saves a pass through memory.
template <bool InPlace>
void attend_block(const QueryBlock& source) {
  using Right = std::conditional_t<InPlace, HalfRows, FloatPanel>;
  static constexpr auto ones = [] {
    std::array<float, query_group> all{};
    all.fill(1);
    return all;
  }();
  const QueryBlock block = source;
  const CacheBlock &k = block.keys, &v = block.values;
  const SoftmaxLayout layout{v.width};
  const std::byte* key_rows[score_run];
  if constexpr (InPlace) {
    transpose_keys(k);
    for (std::size_t i = 0; i < score_run; ++i)
      key_rows[i] = reinterpret_cast<const std::byte*>(k.panel) + i * key_block * 2;
  }

  float keep[query_group] = {};
  for (std::size_t first = 0; first < block.count; first += query_group) {
    const std::size_t count = (std::min)(query_group, block.count - first);
    float* const softmaxes = block.softmaxes + first * layout.size();
    for (std::size_t col = 0; col < k.width; col += score_run) {
      Right keys;
      if constexpr (InPlace) keys = {key_rows, col * key_block * 2};
      if constexpr (!InPlace) keys = {k.panel + col * key_block};
      multiply_tiles<Right>(
          {block.q + first * k.width + col, k.width, keys, (std::min)(score_run, k.width - col),
           block.scores, key_block, col == 0 ? nullptr : ones.data(), k.ahead},
          count, key_block);
    }
    if (block.soft_cap != 0) cap_scores(block.scores, count * key_block, block.soft_cap);
    weigh_keys(block.scores, count, block.masks + first, softmaxes, layout, keep);
    for (std::size_t col = 0; col < v.width; col += key_block) {
      Right values;
      if constexpr (InPlace) values = {v.rows + block.seen.begin, v.head_at + col * 2};
      if constexpr (!InPlace) values = {v.panel + (col + block.seen.begin) * key_block};
      multiply_tiles<Right>({block.scores + block.seen.begin, key_block, values, block.seen.size(),
                             softmaxes + col, layout.size(), keep, v.ahead},
                            count, (std::min)(key_block, v.width - col));
    }
  }
}

template <FormatSet Formats>
AttentionKernel make_attention_kernel(Format keys, Format values) {
  AttentionKernel kernel{nullptr, nullptr,           attend_block<false>,
                         nullptr, merge_softmaxes<>, finish_softmax<>};
  visit_format_in<Formats>(
      keys, [&]<Format F>(FormatConstant<F>) { kernel.decode_keys = decode_keys<F>; });
  visit_format_in<Formats>(
      values, [&]<Format F>(FormatConstant<F>) { kernel.decode_values = decode_values<F>; });
  if (keys == Format::F16 && values == Format::F16) kernel.attend_in_place = attend_block<true>;
  return kernel;
}
