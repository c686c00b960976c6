// Walking the blocks of a Band, one row a lane.

inline constexpr std::size_t panel_rows = panel_vectors * lanes;

template <Format F>
class BandReader {
 public:
  static constexpr std::size_t block_weights = layout_of<F>.decoded_weights();
  static constexpr std::size_t block_bytes = layout_of<F>.decoded_bytes();

  /// Starts at the first block of the band's `vector`th group of `lanes` rows.
  BITMILL_INLINE BandReader(const Band& band, std::size_t vector)
      : offset_(band.first_col / block_weights * block_bytes),
        prefetch_(band.prefetch + vector * (band.cols / block_weights) * lanes * block_bytes) {
    const std::size_t first = band.first_row + vector * lanes;
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      rows_[lane] = band.w.data + (std::min)(first + lane, band.w.count - 1) * band.w.stride;
    }
  }

  BITMILL_INLINE Blocks next() {
    prefetch<lanes * block_bytes>(prefetch_);
    prefetch_ += lanes * block_bytes;
    offset_ += block_bytes;
    return {rows_, offset_ - block_bytes};
  }

  /// Room for a block of each row.
  using Padding = std::array<std::byte, lanes * block_bytes>;

  /// Rows of floats may end inside a run. This continues with a copy of their last `weights`
  /// weights, followed by zeros.
  BITMILL_INLINE void pad_last(std::size_t weights, Padding& padding) {
    padding = {};
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      std::byte* copy = &padding[lane * block_bytes];
      std::memcpy(copy, rows_[lane] + offset_, weights * block_bytes / block_weights);
      rows_[lane] = copy;
    }
    offset_ = 0;
  }

 private:
  RowPointers rows_;
  std::size_t offset_;
  std::uintptr_t prefetch_;
};
