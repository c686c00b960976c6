// From a checkpoint's entries to weights that matmul takes.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#include "bitmill/checkpoint/catalog.hpp"
#include "bitmill/checkpoint/integer_blocks.hpp"

namespace bitmill::detail::checkpoint {

/// With activation order, the columns are stored group after group, and X follows them.
inline Status sort_columns(const Layer& layer, std::vector<std::int32_t>& columns) {
  const auto group_of = [&](std::int32_t col) {
    return read<std::uint32_t>(layer.group_of_column->bytes.data() +
                               4 * static_cast<std::size_t>(col));
  };
  columns.resize(layer.cols);
  std::iota(columns.begin(), columns.end(), 0);
  std::sort(columns.begin(), columns.end(), [&](std::int32_t a, std::int32_t b) {
    return std::pair(group_of(a), a) < std::pair(group_of(b), b);
  });
  for (std::size_t k = 0; k < layer.cols; ++k) {
    if (group_of(columns[k]) != k / layer.group)
      return invalid_file(quote(layer.group_of_column->name), " does not give each group ",
                          layer.group, " columns");
  }
  if (std::is_sorted(columns.begin(), columns.end())) columns = std::vector<std::int32_t>();
  return {};
}

inline Status check_scales(const Layer& layer) {
  if (!is_finite(layer.factor)) return invalid_file("the scale of the whole tensor is not finite");
  Status status;
  holds_for_every_group(layer, [&](std::size_t row, std::size_t group) {
    const float scale = layer.scale(row, group);
    if (!is_finite(scale) || (layer.bias && !is_finite(layer.bias(row, group))) ||
        (layer.values == Values::nvfp4 && std::signbit(scale)))
      status = invalid_file("the scale or bias of row ", row, ", group ", group,
                            " is not finite, or may not be negative");
    return status.ok();
  });
  return status;
}

inline float value_of(Values values, std::uint8_t code) {
  constexpr std::array<float, 8> e2m1{0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  if (values == Values::e4m3) return e4m3_to_float(code);
  if (values == Values::nf4) return nf4_levels[code];
  if (values == Values::mxfp4 || values == Values::nvfp4)
    return code < 8 ? e2m1[code] : -e2m1[code - 8U];
  return code;
}

/// For the rare layer whose rows are no whole blocks.
inline Status expand_to_floats(const Layer& layer, Converted& out) {
  return write_blocks(
      layer, Format::F32, out, [&](Place at, const std::uint8_t* code, std::byte* to) {
        const float value = value_of(layer.values, *code) -
                            static_cast<float>(layer.zero ? layer.zero(at.row, at.group) : 0);
        write(to, multiply_add(layer.scale(at.row, at.group), value,
                               layer.bias ? layer.bias(at.row, at.group) : 0));
      });
}

inline Status write_layer(const Layer& layer, Converted& out) {
  const auto blocks = [&](Format format, const auto& write_block) {
    const std::size_t whole = format == Format::I2_S ? layer.rows * layer.cols : layer.cols;
    if (whole % format_info(format)->block_weights != 0) return expand_to_floats(layer, out);
    return write_blocks(layer, format, out, write_block);
  };
  const auto scale_bytes = [&, groups = layer.groups()](Place at) {
    return &layer.scale_bytes[at.row * groups + at.col / layer.group];
  };
  switch (layer.values) {
    case Values::integers:
      return layer.cols % 32 == 0 ? write_integers(layer, out) : expand_to_floats(layer, out);
    case Values::trits:
      return blocks(Format::I2_S, [](Place, const std::uint8_t* codes, std::byte* to) {
        for (std::size_t j = 0; j < 32; j += 8) {
          const auto eight = [&](std::size_t first) {
            return read<std::uint64_t>(codes + first + j);
          };
          write(to + j, eight(0) << 6 | eight(32) << 4 | eight(64) << 2 | eight(96));
        }
      });
    case Values::e4m3:
      return blocks(Format::F8_64, [&](Place at, const std::uint8_t* codes, std::byte* to) {
        write(to, layer.scale(at.row, at.group));
        std::memcpy(to + 4, codes, 64);
      });
    case Values::nf4:
      return blocks(Format::NF4, [&](Place at, const std::uint8_t* codes, std::byte* to) {
        write(to, layer.scale(at.row, at.group));
        pair_nibbles(codes, 64, 32, to + 4);
      });
    case Values::mxfp4:
      return blocks(Format::MXFP4, [&](Place at, const std::uint8_t* codes, std::byte* to) {
        *to = *scale_bytes(at);
        pair_nibbles(codes, 32, 32, to + 1);
      });
    case Values::nvfp4: break;
  }
  return blocks(Format::NVFP4, [&](Place at, const std::uint8_t* codes, std::byte* to) {
    std::memcpy(to, scale_bytes(at), 4);
    pair_nibbles(codes, 64, 16, to + 4);
  });
}

inline Status convert(const Entry& entry, const Folder& folder, Converted& out) {
  if (!entry.refusal.ok()) return entry.refusal;
  if (!entry.layer) {
    const Tensor& tensor = **entry.parts.begin();
    out.experts = tensor.experts();
    out.view = {*plain_format(tensor), tensor.bytes, tensor.experts() * tensor.rows(),
                tensor.cols()};
    return {};
  }
  const Layer& layer = *entry.layer;
  Status status = check_scales(layer);
  if (status.ok() && layer.check) status = layer.check();
  if (status.ok() && layer.group_of_column != nullptr) status = sort_columns(layer, out.columns);
  if (!status.ok()) return status;
  out.experts = layer.experts;
  out.view = {Format::F8_E4M3, layer.in_place, layer.all_rows(), layer.cols, 0, layer.factor, {},
              {out.columns}};
  if (!layer.in_place.empty() && layer.cols % 32 == 0 && out.columns.empty()) return {};
  status = write_layer(layer, out);
  for (const Tensor* part : entry.parts) folder.release(*part);
  return status;
}

}  // namespace bitmill::detail::checkpoint
