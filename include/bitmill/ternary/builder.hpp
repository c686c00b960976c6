// What TernaryWeights holds, and the three ways to fill it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <span>

#include "bitmill/core/shared.hpp"
#include "bitmill/formats/dequantize.hpp"
#include "bitmill/ternary/activity.hpp"
#include "bitmill/ternary/calibration.hpp"
#include "bitmill/ternary/compact_cells.hpp"
#include "bitmill/ternary/config.hpp"
#include "bitmill/ternary/index_lists.hpp"
#include "bitmill/ternary/trit_matrix.hpp"

namespace bitmill::detail {

struct TernaryData {
  TernaryConfig config;
  TritMatrix trits;
  Array<float> scales;
  Activity activity;
  IndexLists lists;
  CompactCells compact;
  double sparsity = 0;
  double relative_error = 0;

  bool can_skip() const { return config.enable_plane_skipping && config.enable_dim_metadata; }

  std::size_t bytes() const {
    return trits.bytes() + scales.span().size_bytes() + activity.bitmaps().size_bytes() +
           lists.bytes() + compact.bytes();
  }
};

/// From 90% zeros the weights promise to stay within 4 bits each, and the copy is what gives way.
inline bool wants_compact_cells(const TernaryData& data, double weights) {
  const double active = 1 - data.activity.empty_share();
  if (!data.can_skip() || active > 0.5) return false;
  const double copy = active * static_cast<double>(data.trits.bytes()) * 1.1;  // with its indices
  return data.sparsity < 0.9 || 8 * (static_cast<double>(data.bytes()) + copy) <= 4 * weights;
}

/// Calls `fill(data)` on a matrix of zeros, then measures it and builds what the config asks for.
template <class Fill>
Result<Shared<TernaryData>> build_ternary(std::size_t rows, std::size_t cols,
                                          const TernaryConfig& config, const Fill& fill) {
  if (Status status = config.validate(); !status.ok()) return status;
  auto created = Shared<TernaryData>::create();
  if (!created.ok()) return created;
  Shared<TernaryData> data = *std::move(created);
  data->config = config;

  Status status = data->trits.allocate(rows, cols);
  if (status.ok()) status = data->scales.allocate(rows);
  std::fill(data->scales.begin(), data->scales.end(), 1.0F);
  if (status.ok()) status = fill(*data);
  if (status.ok())
    status =
        data->activity.measure(data->trits, config.metadata_chunk_size, config.enable_dim_metadata);
  if (!status.ok()) return status;

  const std::size_t nonzeros = data->activity.nonzeros();
  const double weights = static_cast<double>(rows) * static_cast<double>(cols);
  data->sparsity = weights == 0 ? 0 : (weights - static_cast<double>(nonzeros)) / weights;
  if (data->sparsity >= config.sparsity_threshold)
    status = data->lists.build(data->trits, nonzeros);
  if (status.ok() && wants_compact_cells(*data, weights))
    status = data->compact.build(data->trits, data->activity);
  if (!status.ok()) return status;
  return {std::move(data)};
}

inline void set_row(TernaryData& data, std::size_t row, const std::byte* floats, RowRule rule) {
  const float mean =
      ternarize(floats, data.trits.cols(), rule.threshold,
                [&](std::size_t word, TritWord trits) { data.trits.set(row, word, trits); });
  data.scales[row] = rule.scale.value_or(mean);
}

/// Calls `visit(col, weight)` along a row.
template <class Visit>
void for_each_weight(const TernaryData& data, std::size_t row, const Visit& visit) {
  const std::size_t cols = data.trits.cols();
  for (std::size_t first = 0; first < cols; first += word_trits) {
    const TritWord trits = data.trits.get(row, first / word_trits);
    for (std::size_t i = 0; i < (std::min)(word_trits, cols - first); ++i)
      visit(first + i, static_cast<float>(trits[i]) * data.scales[row]);
  }
}

inline Status fill_from_planes(TernaryData& data, const PlanesView& planes,
                               std::span<const float> scales) {
  for (std::size_t row = 0; row < planes.rows; ++row) {
    data.scales[row] = read<float>(scales.data() + row);
    if (!is_finite(data.scales[row]))
      return invalid_argument("the scale of row ", row, " is not finite");
    for (std::size_t word = 0; word < data.trits.words(); ++word)
      data.trits.set(row, word, word_of(planes, row, word));
  }
  return {};
}

inline Status fill_from_floats(TernaryData& data, const InputRows& w) {
  if (w.empty()) return {};
  const auto tensor_mean = checked_mean_magnitude(w);
  if (!tensor_mean.ok()) return tensor_mean.status();
  Array<float> copy;
  if (Status status = copy.allocate(data.trits.cols()); !status.ok()) return status;

  double lost = 0;
  double size = 0;
  for (std::size_t row = 0; row < w.count; ++row) {
    std::memcpy(copy.span().data(), w[row], w.length);
    set_row(data, row, w[row], calibrate(copy.span(), data.config, *tensor_mean));
    for_each_weight(data, row, [&](std::size_t col, float kept) {
      const double weight = read<float>(w[row] + col * sizeof(float));
      lost += (weight - kept) * (weight - kept);
      size += weight * weight;
    });
  }
  data.relative_error = size == 0 ? 0 : std::sqrt(lost / size);
  return {};
}

/// From some rows and columns of `whole`, starting at these.
inline Status fill_from_part(TernaryData& data, const TernaryData& whole, std::size_t first_row,
                             std::size_t first_col) {
  const std::size_t first_word = first_col / word_trits, shift = first_col % word_trits;
  for (std::size_t row = 0; row < data.trits.rows(); ++row) {
    data.scales[row] = whole.scales[first_row + row];
    const auto source = [&](std::size_t word) {
      return word < whole.trits.words() ? whole.trits.get(first_row + row, word) : TritWord{};
    };
    for (std::size_t word = 0; word < data.trits.words(); ++word) {
      const TritWord low = source(first_word + word), high = source(first_word + word + 1);
      const std::uint64_t kept = (std::uint64_t{1} << data.trits.cols_in({word, word + 1})) - 1;
      const auto join = [&](std::uint64_t first, std::uint64_t second) {
        return static_cast<std::uint32_t>((first | second << word_trits) >> shift & kept);
      };
      data.trits.set(row, word, {join(low.plus, high.plus), join(low.minus, high.minus)});
    }
  }
  data.relative_error = whole.relative_error;
  return {};
}

inline Status set_exact_row(TernaryData& data, std::size_t row, std::span<const float> values) {
  if (const auto col = first_non_ternary(values)) {
    return invalid_argument("W is not ternary with one scale a row: row ", row,
                            " has a second magnitude at column ", *col);
  }
  set_row(data, row, std::as_bytes(values).data(), {0});
  if (!is_finite(data.scales[row])) return invalid_argument("W has a NaN or infinity in row ", row);
  return {};
}

/// `rows` are its checked rows.
template <class View>
Status fill_from_blocks(TernaryData& data, const View& w, const InputRows& rows) {
  if (w.cols == 0) return {};
  constexpr std::size_t slice_rows = 128;  // whole blocks, even where they run across rows
  Array<float> floats;
  if (Status status = floats.allocate((std::min)(slice_rows, w.rows) * w.cols); !status.ok())
    return status;

  for (std::size_t first = 0; first < w.rows; first += slice_rows) {
    const View slice = row_slice(w, rows, first, (std::min)(slice_rows, w.rows - first));
    Status status = dequantize(slice, {floats.span().data(), slice.rows, w.cols});
    for (std::size_t i = 0; status.ok() && i < slice.rows; ++i)
      status = set_exact_row(data, first + i, floats.span().subspan(i * w.cols, w.cols));
    if (!status.ok()) return status;
  }
  return {};
}

}  // namespace bitmill::detail
