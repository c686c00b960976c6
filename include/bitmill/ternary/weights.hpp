#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "bitmill/core/shared.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/ternary/builder.hpp"

namespace bitmill {
namespace detail {
struct TernaryAccess;
}  // namespace detail

/// N rows of K weights that are -1, 0 or +1, with one scale a row. It owns its data, which its
/// copies share, and may be used by any number of threads at once. After a move it has no rows.
class TernaryWeights {
 public:
  /// The rows that a tile, and so an activity bitmap, covers.
  static constexpr std::size_t tile_rows = detail::bundle_rows;

  /// No rows and no columns, until other weights are assigned to it.
  TernaryWeights() = default;

  /// Rounds floats. Some calibrations erase nearly everything: look at sparsity() and
  /// relative_error().
  static Result<TernaryWeights> quantize(MatrixView<const float> w,
                                         const TernaryConfig& config = {}) {
    const auto rows = detail::checked_rows("W", detail::as_batch(w), max_cols);
    if (!rows.ok()) return rows.status();
    return build(w.rows, w.cols, config,
                 [&](Data& data) { return detail::fill_from_floats(data, *rows); });
  }

  /// The planes are laid out as PlanesView says.
  static Result<TernaryWeights> from_planes(std::span<const std::uint32_t> plus,
                                            std::span<const std::uint32_t> minus,
                                            std::span<const float> scales, std::size_t rows,
                                            std::size_t cols, const TernaryConfig& config = {}) {
    const PlanesView planes{plus, minus, rows, cols};
    if (Status status = detail::check_planes("W", planes); !status.ok()) return status;
    if (scales.size() != rows)
      return detail::invalid_argument("W has ", rows, " rows but ", scales.size(), " scales");
    return build(rows, cols, config,
                 [&](Data& data) { return detail::fill_from_planes(data, planes, scales); });
  }

  /// Converts without loss, from any format, or says which row has more than one magnitude.
  template <std::same_as<WeightsView> View = WeightsView>
  static Result<TernaryWeights> from_weights(const View& w, const TernaryConfig& config = {}) {
    const auto rows = detail::checked_rows(w);
    if (!rows.ok()) return rows.status();
    if (Status status = detail::refuse_transform(w.transform, "TernaryWeights"); !status.ok())
      return status;
    return build(w.rows, w.cols, config,
                 [&](Data& data) { return detail::fill_from_blocks(data, w, *rows); });
  }

  std::size_t rows() const { return data().trits.rows(); }
  std::size_t cols() const { return data().trits.cols(); }
  TernaryConfig config() const { return data().config; }
  detail::SharedSpan<const float> scales() const { return {data().scales.span(), data_.owner()}; }

  /// The share of weights that are zero.
  double sparsity() const { return data().sparsity; }

  /// What quantize() lost: the root mean square of the change, over that of the floats.
  double relative_error() const { return data().relative_error; }

  /// A tile is `tile_rows` by this: a 64th of the config's metadata chunk, but at least 32.
  std::size_t tile_cols() const { return data().activity.tile_cols(); }

  /// The share of tiles that hold only zeros.
  double empty_tile_share() const { return data().activity.empty_share(); }

  /// For each `tile_rows` rows in turn, chunks() bitmaps. Bit i is set where the chunk's ith tile
  /// is not empty. There are none without `enable_dim_metadata`.
  detail::SharedSpan<const std::uint64_t> activity_bitmaps() const {
    return {data().activity.bitmaps(), data_.owner()};
  }
  std::size_t chunks() const { return data().activity.chunks(); }

  bool has_index_lists() const { return data().lists.built(); }

  /// Of the trits, their scales, and all that is kept for the sparse kernels.
  std::size_t memory_bytes() const { return data().bytes(); }

  /// Writes the planes, `rows() * TernaryConfig::k_words(cols())` words each.
  Status to_planes(std::span<std::uint32_t> plus, std::span<std::uint32_t> minus) const {
    if (Status status = detail::check_plane_sizes("W", {plus, minus, rows(), cols()}); !status.ok())
      return status;
    const std::size_t words = data().trits.words();
    for (std::size_t at = 0; at < plus.size(); ++at) {
      const detail::TritWord trits = data().trits.get(at / words, at % words);
      detail::write(plus.data() + at, trits.plus);
      detail::write(minus.data() + at, trits.minus);
    }
    return {};
  }

  /// Writes each trit times its row's scale.
  Status dequantize(MatrixView<float> out) const {
    const auto to = detail::checked_output(out, rows(), cols());
    if (!to.ok()) return to.status();
    for (std::size_t row = 0; row < out.rows; ++row) {
      detail::for_each_weight(data(), row, [&](std::size_t col, float weight) {
        detail::write((*to)[row] + col * sizeof(float), weight);
      });
    }
    return {};
  }

 private:
  friend struct detail::TernaryAccess;
  using Data = detail::TernaryData;

  explicit TernaryWeights(detail::Shared<Data> data) : data_(std::move(data)) {}

  template <class Fill>
  static Result<TernaryWeights> build(std::size_t rows, std::size_t cols,
                                      const TernaryConfig& config, const Fill& fill) {
    auto data = detail::build_ternary(rows, cols, config, fill);
    if (!data.ok()) return data.status();
    return TernaryWeights(*std::move(data));
  }

  const Data& data() const {
    static const Data empty;
    return data_ ? *data_ : empty;
  }

  detail::Shared<Data> data_;
};

namespace detail {

struct TernaryAccess {
  static const TernaryData& data(const TernaryWeights& w) { return w.data(); }
  static const Owner& owner(const TernaryWeights& w) { return w.data_.owner(); }

  /// A copy of some rows and columns, which must exist.
  static Result<TernaryWeights> part(const TernaryWeights& w, Range rows, Range cols) {
    return TernaryWeights::build(rows.size(), cols.size(), w.config(), [&](TernaryData& part) {
      return fill_from_part(part, w.data(), rows.begin, cols.begin);
    });
  }
};

}  // namespace detail
}  // namespace bitmill
