// Finding the bytes of a MicroPanel, and prefetching those that come after.

/// `Count` rows of a micro-panel, read `Chunk` bytes at a time. Each may be a bundle of so many
/// rows `Together`.
template <Format F, std::size_t Count, std::size_t Chunk, std::size_t Together = 1>
struct RowReader {
  std::array<const std::byte*, Count> rows;
  std::size_t lookahead;
  std::size_t early;
  std::uintptr_t following = 0;  ///< Where to prefetch the next micro-panel, or 0.
  std::size_t following_step = 0;

  BITMILL_INLINE RowReader(const MicroPanel& source, std::size_t first_row)
      : lookahead(source.lookahead), early(source.early) {
    const std::size_t start =
        source.first_col / layout_of<F>.weights * layout_of<F>.bytes * Together;
    BITMILL_UNROLL
    for (std::size_t i = 0; i < Count; ++i) rows[i] = source.row(first_row / Together + i) + start;
    if (lanes != bundle_rows || !source.in_order) return;
    following = reinterpret_cast<std::uintptr_t>(source.first_row) +
                (source.row_distance + start) * source.rows + first_row / Together * Chunk;
    following_step = source.rows * Chunk;
  }

  /// Asks for `Bytes` of the following rows, from `offset` in a chunk's share of them.
  template <std::size_t Bytes>
  BITMILL_INLINE void prefetch_following(std::size_t chunk, std::size_t offset = 0) const {
    if (following != 0) prefetch<Bytes, Cache::l2>(following + chunk * following_step + offset);
  }

  /// Call it for every chunk. Short chunks take turns, to ask about once a cache line.
  template <Cache Goal = Cache::l1>
  BITMILL_INLINE void prefetch_for(std::size_t chunk, std::size_t further = 0) const {
    if constexpr (Goal == Cache::l1) prefetch_following<Count * Chunk>(chunk);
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

/// Prefetches a micro-panel's bundles, `Step` bytes of each in turn. Memory then delivers all of
/// them at once, although the kernel stays with one bundle for a block or more.
template <std::size_t Step>
class RoundRobin {
 public:
  /// `ahead` is where it starts in the first bundle.
  BITMILL_INLINE RoundRobin(const MicroPanel& source, std::uintptr_t ahead)
      : ahead_(ahead),
        distance_(source.row_distance),
        last_((source.rows - 1) * source.row_distance),
        early_(source.early) {}

  BITMILL_INLINE void next() {
    if (early_ != 0) prefetch<Step, Cache::l2>(ahead_ + offset_ + early_);
    prefetch<Step>(ahead_ + offset_);
    const bool wraps = offset_ == last_;
    offset_ = wraps ? 0 : offset_ + distance_;
    ahead_ += wraps ? Step : 0;
  }

 private:
  std::uintptr_t ahead_;
  std::size_t offset_ = 0;
  std::size_t distance_;
  std::size_t last_;
  std::size_t early_;
};

/// One row a lane, a block at a time.
template <Format F, Storage S>
struct BlockReader {
  static constexpr Layout layout = stored_layout<F, S>;
  static constexpr std::size_t block_bytes = bundle_rows * layout.bytes;

  const std::byte* words;
  const std::byte* spare;
  std::uintptr_t ahead;

  BITMILL_INLINE BlockReader(const MicroPanel& source, std::size_t first_row) {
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

  BITMILL_INLINE void decode(std::size_t block, auto& sink) const {
    const std::size_t at = block * block_bytes;
    const BundledBlocks<F, S> in{words + at, spare + at};
    if constexpr (S == Storage::expanded) {
      ExpandedPolicy<F>::decode(in, sink);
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
    reader.template prefetch_following<bytes>(block, strip * bytes);
    const auto row = reinterpret_cast<std::uintptr_t>(reader.rows[strip]);
    prefetch<bytes, Cache::l2>(row + (block + 2) * bytes + reader.lookahead);
  }

  BITMILL_INLINE void decode(std::size_t block, auto& sink) const {
    Policy<F>::decode(Blocks{reader.rows, block * layout_of<F>.bytes}, sink);
  }
};
