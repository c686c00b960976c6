#include "packed_tensor.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

namespace bitmill::plugin {

using detail::bundle_rows;

std::optional<Format> format_of(ggml_type type) {
  const auto info = format_info(static_cast<Format>(type));
  if (!info || !detail::contains(detail::built_formats, info->format) ||
      info->block_bytes != ggml_type_size(type) ||
      info->block_weights != static_cast<std::size_t>(ggml_blck_size(type)))
    return std::nullopt;
  return info->format;
}

std::optional<PackedTensor> PackedTensor::of(const ggml_tensor& tensor, PackOptions options) {
  const auto format = format_of(tensor.type);
  const auto info = format ? format_info(*format) : std::nullopt;
  if (!info || info->block_weights == 1 || ggml_is_empty(&tensor) || !ggml_is_contiguous(&tensor))
    return std::nullopt;

  PackedTensor packed;
  packed.format_ = *info;
  packed.options_ = options;
  packed.memory_ = static_cast<std::byte*>(tensor.data);
  packed.rows_ = static_cast<std::size_t>(ggml_nrows(&tensor));
  packed.cols_ = extent(tensor, 0);
  packed.plain_row_ = ggml_row_size(tensor.type, tensor.ne[0]);
  if (packed.rows_ > max_rows || packed.cols_ > max_cols) return std::nullopt;

  // packed_bytes wants bytes to look at, and the tensor may have none yet, so ask about one block.
  static constexpr std::byte block[512]{};
  const auto block_bytes = packed_bytes({info->format, block, 1, info->block_weights}, options);
  if (!block_bytes.ok()) return std::nullopt;
  packed.packed_row_ = packed.cols_ / info->block_weights * *block_bytes;
  return packed;
}

Result<PackedWeights> PackedTensor::weights() const {
  // Only the shape of the first argument is read, so the packed bytes may stand in for the plain.
  const std::span<const std::byte> memory{memory_, rows_ * packed_row_};
  return packed_view({format_.format, memory, rows_, cols_}, memory, options_);
}

Result<PackedWeights> PackedTensor::slice(std::size_t offset, std::size_t stride, std::size_t rows,
                                          std::size_t cols) const {
  if (stride != plain_row_ || offset % format_.block_bytes != 0)
    return detail::invalid_argument("the view does not follow the rows and blocks of its tensor");
  auto all = weights();
  if (!all.ok() || (rows == rows_ && cols == cols_)) return all;
  auto band = slice_rows(*all, offset / plain_row_, rows);
  if (!band.ok()) return band;
  return slice_cols(*band, offset % plain_row_ / format_.block_bytes * format_.block_weights, cols);
}

void PackedTensor::unpack_row(std::size_t row, std::byte* out) const {
  if (is_expanded() || row >= rows_ / bundle_rows * bundle_rows) {
    std::memcpy(out, is_expanded() ? kept_row(row) : memory_ + row * plain_row_, plain_row_);
    return;
  }
  const detail::BlockCut cut(detail::PackedAccess::shape(*weights()).block);
  const std::size_t lane = row % bundle_rows;
  const std::byte* const bundle = memory_ + (row - lane) * plain_row_;
  for (std::size_t at = 0; at < plain_row_; at += cut.bytes())
    detail::unbundle_block(cut, bundle + at * bundle_rows, lane, out + at);
}

void PackedTensor::read(std::size_t offset, std::span<std::byte> out) const {
  std::vector<std::byte> row(plain_row_);
  while (!out.empty()) {
    const std::size_t skip = offset % plain_row_;
    const std::size_t count = std::min(plain_row_ - skip, out.size());
    unpack_row(offset / plain_row_, row.data());
    std::memcpy(out.data(), &row[skip], count);
    offset += count;
    out = out.subspan(count);
  }
}

/// Bundles are packed apart from each other, so each is treated as a matrix of its own.
void PackedTensor::pack_whole_rows(std::size_t first, std::span<const std::byte> in) const {
  if (is_expanded()) std::memcpy(kept_row(first), in.data(), in.size());
  std::vector<std::byte> padded;
  while (!in.empty()) {
    const std::size_t lane = first % bundle_rows;
    const std::size_t height = std::min(bundle_rows, rows_ - (first - lane));
    const std::size_t count = std::min(height - lane, in.size() / plain_row_);
    std::span<const std::byte> bundle = in.first(count * plain_row_);
    if (count < height) {  // pack_rows wants a view of every row, even those that it skips
      padded.resize(height * plain_row_);
      std::memcpy(&padded[lane * plain_row_], bundle.data(), bundle.size());
      bundle = padded;
    }
    const std::span<std::byte> to{memory_ + (first - lane) * packed_row_, height * packed_row_};
    // `of` has checked all that this could refuse.
    pack_rows({format_.format, bundle, height, cols_}, lane, count, to, options_).require();
    first += count;
    in = in.subspan(count * plain_row_);
  }
}

void PackedTensor::write(std::size_t offset, std::span<const std::byte> in) const {
  while (!in.empty()) {
    const std::size_t first = offset / plain_row_;
    const std::size_t skip = offset % plain_row_;
    std::span<const std::byte> rows = in.first(in.size() / plain_row_ * plain_row_);
    std::size_t count = rows.size();
    std::vector<std::byte> patched;
    if (skip != 0 || count == 0) {
      count = std::min(plain_row_ - skip, in.size());
      patched.resize(plain_row_);
      unpack_row(first, patched.data());
      std::memcpy(&patched[skip], in.data(), count);
      rows = patched;
    }
    pack_whole_rows(first, rows);
    offset += count;
    in = in.subspan(count);
  }
}

}  // namespace bitmill::plugin
