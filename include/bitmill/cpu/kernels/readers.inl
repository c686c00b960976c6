// Finding the bytes of a MicroPanel, and prefetching those that come after.

/// `Count` rows of a micro-panel, read `Chunk` bytes at a time.
template <Format F, std::size_t Count, std::size_t Chunk>
struct RowReader {
  std::array<const std::byte*, Count> rows;
  std::size_t lookahead;
  std::size_t early;

  BITMILL_INLINE RowReader(const MicroPanel& source, std::size_t first_row)
      : lookahead(source.lookahead), early(source.early) {
    const std::size_t start = source.first_col / layout_of<F>.weights * layout_of<F>.bytes;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Count; ++i) rows[i] = source.row(first_row + i) + start;
  }

  /// Call it for every chunk. Short chunks take turns, to ask about once a cache line.
  template <Cache Goal = Cache::l1>
  BITMILL_INLINE void prefetch_for(std::size_t chunk, std::size_t further = 0) const {
    constexpr std::size_t period = (std::max)(cache_line / Chunk, std::size_t{1});
    if (chunk % period != 0) return;
    BITMILL_UNROLL
    for (const std::byte* row : rows)
      prefetch<Chunk, Goal>(reinterpret_cast<std::uintptr_t>(row) + chunk * Chunk + lookahead +
                            further);
  }
};

/// Carries out a micro-panel's PrefetchSchedule for one tile.
class Prefetcher {
 public:
  BITMILL_INLINE explicit Prefetcher(const MicroPanel& source)
      : source_(source), due_(source.schedule->due) {}

  BITMILL_INLINE void next() {
    PrefetchSchedule& schedule = *source_.schedule;
    for (due_ += schedule.batches; due_ > 0; due_ -= schedule.visits) {
      prefetch<PrefetchSchedule::batch>(schedule.address + schedule.row * source_.row_distance);
      if (++schedule.row != source_.rows) continue;
      schedule.row = 0;
      schedule.address += PrefetchSchedule::batch;
    }
  }

  /// Leaves the rest to the next tile.
  BITMILL_INLINE void hand_on() const { source_.schedule->due = due_; }

 private:
  const MicroPanel& source_;
  std::ptrdiff_t due_;
};

/// Whether the kernels with a decoder inside prefetch a little with each strip. With vectors this
/// wide, a block's prefetches would be more than the core can await at once.
template <Format F, Storage S>
inline constexpr bool prefetches_by_strip = lanes == bundle_rows &&
                                            (S != Storage::plain ||
                                             layout_of<F>.weights == 16 * lanes);

/// Whether they can ask for each line twice, as Lookahead::early_in_bundle describes. Only with few
/// tokens and 4 bits or more a weight do they outrun memory, and block formats in place never do.
template <Format F, Storage S, std::size_t Tokens>
inline constexpr bool may_prefetch_twice = [] {
  const bool outruns_memory =
      Tokens <= 4 && 8 * stored_layout<F, S>.bytes >= 4 * layout_of<F>.weights;
  const bool blocks_in_place = S == Storage::plain && layout_of<F>.codes != Codes::floats;
  return lanes == bundle_rows && outruns_memory && !blocks_in_place;
}();

/// In bytes: the longest turn that a kernel takes at one bundle, which is a block of Q6_K.
inline constexpr std::size_t turn_lookahead = 3456;

/// One row a lane, a block at a time.
template <Format F, Storage S>
struct BlockReader {
  static constexpr Layout layout = stored_layout<F, S>;
  static constexpr std::size_t block_bytes = bundle_rows * layout.bytes;

  const std::byte* words;
  const std::byte* spare;
  std::uintptr_t ahead;
  std::size_t early;

  BITMILL_INLINE BlockReader(const MicroPanel& source, std::size_t first_row)
      : early(source.early) {
    constexpr BlockCut cut(layout);
    const std::size_t lane = first_row % bundle_rows;
    const std::byte* start =
        source.row(first_row / bundle_rows) + source.first_col / layout.weights * block_bytes;
    words = start + 4 * lane;
    spare = start + 4 * cut.words * bundle_rows + cut.spare * lane;
    ahead = reinterpret_cast<std::uintptr_t>(start) + source.lookahead + layout.bytes * lane;
  }

  /// The vectors of a bundle each prefetch their share of it.
  BITMILL_INLINE void prefetch_for(std::size_t block) const {
    prefetch<lanes * layout.bytes>(ahead + block * block_bytes);
  }

  /// The same in pieces. The other streams take their turns in between, so it looks further.
  BITMILL_INLINE void prefetch_for(std::size_t block, std::size_t strip,
                                   std::size_t further = 0) const {
    constexpr std::size_t share = ceil_div(block_bytes, layout.weights / 16);
    prefetch<share, Cache::l2>(ahead + turn_lookahead + further + block * block_bytes +
                               strip * share);
  }

  BITMILL_INLINE void decode(std::size_t block, auto& sink) const {
    const std::size_t at = block * block_bytes;
    const BundledBlocks<F, S> in{words + at, spare + at};
    if constexpr (S == Storage::expanded) {
      decode_expanded<F>(in, sink);
    } else {
      Policy<F>::decode(in, sink);
    }
  }
};

template <Format F>
struct BlockReader<F, Storage::plain> {
  RowReader<F, lanes, layout_of<F>.bytes> reader;

  BITMILL_INLINE BlockReader(const MicroPanel& source, std::size_t first_row)
      : reader(source, first_row) {}

  BITMILL_INLINE void prefetch_for(std::size_t block) const { reader.prefetch_for(block); }

  /// The same in pieces: a row for each strip, and two blocks further, as the last row comes late.
  BITMILL_INLINE void prefetch_for(std::size_t block, std::size_t strip) const {
    constexpr std::size_t bytes = layout_of<F>.bytes;
    const auto row = reinterpret_cast<std::uintptr_t>(reader.rows[strip]);
    prefetch<bytes, Cache::l2>(row + (block + 2) * bytes + reader.lookahead);
  }

  BITMILL_INLINE void decode(std::size_t block, auto& sink) const {
    Policy<F>::decode(Blocks{reader.rows, block * layout_of<F>.bytes}, sink);
  }
};
