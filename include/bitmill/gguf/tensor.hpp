// A tensor as users see it: its line in the listing, and its weights or the reason for none.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

#include "bitmill/core/bytes.hpp"
#include "bitmill/core/format.hpp"
#include "bitmill/core/half.hpp"
#include "bitmill/core/status.hpp"
#include "bitmill/core/views.hpp"
#include "bitmill/files/messages.hpp"
#include "bitmill/formats/registry.hpp"
#include "bitmill/gguf/header.hpp"
#include "bitmill/gguf/layout.hpp"

namespace bitmill {

/// One tensor of a GGUF file, seen as `experts` matrices of `rows` by `cols`.
struct GgufTensor {
  std::string_view name;        ///< Any bytes at all: escape it before you print it.
  Format format = Format::F32;  ///< Unless `supported`, this may be an id with no enumerator.
  std::size_t rows = 0;         ///< 1 for a vector.
  std::size_t cols = 0;
  std::size_t experts = 0;  ///< The product of the dimensions after the second; 1 for a matrix.
  bool supported = false;   ///< If not, GgufFile::weights says why.

  std::size_t rank = 0;  ///< How many dimensions the file gives, or 4 if it gives more.
  /// Innermost first, and 1 from `rank` on. Dimensions after the fourth are multiplied into it.
  std::array<std::size_t, 4> shape{};
  /// The data of all experts, with any trailer. If the type is unknown or its size does not fit,
  /// everything up to the next tensor.
  std::span<const std::byte> bytes;
};

namespace detail::gguf {

inline Status ends_within_a_block(const TensorEntry& tensor) {
  return error(StatusCode::unsupported, "I2_S needs N * K to be a multiple of ",
               layout_of<Format::I2_S>.weights, ", got ", tensor.rows(), " x ", tensor.cols());
}

/// The layout of a tensor that the library can multiply, or the reason why it cannot.
inline Result<Layout> usable_layout(const TensorEntry& tensor) {
  const auto layout = resolve_layout(tensor);
  if (!layout) {
    const auto info = type_info(Format{tensor.type_id});
    if (!info) return error(StatusCode::unsupported, "its type id ", tensor.type_id, " is unknown");
    if (info->format == Format::I2_S) return ends_within_a_block(tensor);
    return error(StatusCode::unsupported, info->name, " needs K to be a multiple of ",
                 info->block_weights, ", got ", tensor.cols());
  }
  if (!fits(tensor, layout->bytes)) {
    return error(StatusCode::unsupported, "as ", layout->name, " (type id ", tensor.type_id,
                 ") it would take ", layout->bytes, " bytes, but it occupies ", tensor.room.size(),
                 "; the file gives that id another layout, or is damaged");
  }
  if (is_ambiguous(tensor)) {
    return error(StatusCode::unsupported, "type id ", tensor.type_id, " is ", layout->name, " or ",
                 former_layout(tensor)->name, ", and both fit the ", tensor.room.size(),
                 " bytes that it occupies");
  }
  if (!layout->multiplied) {
    return error(StatusCode::unsupported, "bitmill does not multiply ", layout->name, " (type id ",
                 tensor.type_id, ")");
  }
  if (layout->format == Format::I2_S &&
      tensor.rows() * tensor.cols() % layout_of<Format::I2_S>.weights != 0) {
    return ends_within_a_block(tensor);  // an expert does, though the tensor does not
  }
  if (tensor.cols() > max_cols) return over_limit("K", tensor.cols(), max_cols);
  if (tensor.rows() > max_rows) return over_limit("N", tensor.rows(), max_rows);
  if (tensor.rotated) {
    return error(StatusCode::unsupported,
                 "it is stored in a rotated basis, and the prism.hadamard.* keys describe no "
                 "Hadamard transform that bitmill knows: apply it, and open the file with "
                 "caller_applies_hadamard");
  }
  return *layout;
}

inline GgufTensor describe(const TensorEntry& tensor) {
  const auto layout = resolve_layout(tensor);
  const bool understood = layout && fits(tensor, layout->bytes) && !is_ambiguous(tensor);
  return {.name = tensor.name,
          .format = understood ? layout->format : Format{tensor.type_id},
          .rows = tensor.rows(),
          .cols = tensor.cols(),
          .experts = tensor.experts(),
          .supported = usable_layout(tensor).ok(),
          .rank = tensor.rank,
          .shape = tensor.shape,
          .bytes = understood ? tensor.room.first(layout->bytes) : tensor.room};
}

inline Result<WeightsView> expert_weights(const TensorEntry& tensor, std::size_t expert) {
  const Result<Layout> layout = usable_layout(tensor);
  if (!layout.ok()) return within(layout.status(), "tensor ", quote(tensor.name));
  const std::size_t experts = tensor.experts();
  if (expert >= experts) {
    return invalid_argument("tensor ", quote(tensor.name), " has no expert ", expert, ": it holds ",
                            experts);
  }
  const std::size_t all_blocks = layout->bytes - layout->trailer_bytes;
  const std::size_t bytes = all_blocks / experts;
  WeightsView view{layout->format, tensor.room.subspan(expert * bytes, bytes), tensor.rows(),
                   tensor.cols()};
  view.transform = tensor.transform;
  if (layout->trailer_bytes != 0) view.scale = detail::read<float>(&tensor.room[all_blocks]);
  if (!is_finite(view.scale))
    return invalid_file("tensor ", quote(tensor.name), ": its scale is not finite");
  return view;
}

}  // namespace detail::gguf
}  // namespace bitmill
