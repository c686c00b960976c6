#pragma once

#include <cstddef>
#include <string_view>

namespace bitmill::detail {

/// What a format's decoder hands out.
enum class Codes {
  biased,  ///< Bytes from 0 to `max_code` that stand for `code - zero`.
  int8,    ///< Signed bytes that use their whole range.
  floats,  ///< None: the format is a kind of float, and its blocks hold one weight.
};

/// All that the kernels know of a format. Every block format is a case of
///
///     weight = scale * group_scale * (code - zero) + offset * group_minimum
///
/// with a float scale and offset a block, and an integer scale and minimum a group. Without groups
/// both integers are 1.
struct Layout {
  std::string_view name;
  std::size_t weights;  ///< In a block.
  std::size_t bytes;    ///< In a block.
  Codes codes = Codes::biased;
  int max_code = 0;
  int zero = 0;
  std::size_t group = 0;  ///< Weights in a group, or 0.
  bool offset = false;
};

}  // namespace bitmill::detail
