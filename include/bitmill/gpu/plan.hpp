// The question that the dispatcher is asked, and its answer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

#include "bitmill/core/checked.hpp"
#include "bitmill/core/element.hpp"
#include "bitmill/core/format.hpp"
#include "bitmill/core/options.hpp"
#include "bitmill/gpu/target.hpp"
#include "bitmill/gpu/ternary_traits.hpp"
#include "bitmill/gpu/tile_config.hpp"

namespace bitmill {
namespace gpu {

/// How the values of X are stored: `f32`, `f16` or `bf16`.
using detail::Element;
using detail::size_of;

/// Each kind has its own family of kernels. F32, F16 and BF16 are `dense`.
enum class WeightKind { dense, blocks, ternary };

struct WeightTraits {
  WeightKind kind = WeightKind::dense;
  Format format = Format::F32;  ///< Not read for `ternary`.
  std::size_t n = 0;
  std::size_t k = 0;
  TernaryTraits ternary = {};   ///< Read only for `ternary`.
  std::uint64_t transform = 0;  ///< The hash of their InputTransform, or 0 for none.
};

/// What projections and experts ask of a kernel, beyond the shape of their product.
struct Demands {
  /// Unless it is 0, the rows of X are sorted into groups of this many, and each group meets an
  /// expert of its own. No tile may then be taller than a group, and K stays whole.
  unsigned group = 0;
  /// The kernel must take X as it is and write Y itself, so that it can run once for each visit of
  /// a token to an expert.
  bool one_launch = false;
  bool gate = false;  ///< Some rows of W have a gate in another matrix.
};

struct Problem {
  WeightTraits w;
  std::size_t m = 0;
  Element x = Element::f32;
  MatmulOptions options = {};
  Demands demands = {};

  /// Whether all of a sum must come from one thread block.
  constexpr bool keeps_k_whole() const {
    return options.batch_invariant || demands.group != 0 || demands.one_launch;
  }

  /// Whether a tile may hold so many rows of X.
  constexpr bool allows_tile(std::size_t rows) const {
    return demands.group == 0 || rows <= demands.group;
  }
};

struct Grid {
  static constexpr std::size_t max_x = (std::size_t{1} << 31) - 1;
  static constexpr std::size_t max_yz = 65'535;

  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

/// The launch that does the multiplying. Smaller ones may prepare X before it, and add up the parts
/// of a split K after it.
struct Plan {
  std::string_view kernel = {};                ///< The family and the method, like "dense/mma".
  unsigned variant = 0;                        ///< Which instance. The numbering is private.
  Activations activations = Activations::f32;  ///< Never `automatic`.
  TileConfig tile = {};
  Grid grid = {};
  unsigned threads = 0;
  std::size_t shared_bytes = 0;
  std::size_t workspace_bytes = 0;
  std::string_view refusal = {};  ///< Why there is no plan; empty if there is one.

  constexpr bool ok() const { return refusal.empty(); }
};

}  // namespace gpu

namespace detail {

constexpr gpu::Plan refuse(std::string_view why) { return {.refusal = why}; }

/// Keeps the cheapest of the plans that it is offered.
struct Cheapest {
  gpu::Plan plan;
  double cost = (std::numeric_limits<double>::max)();

  constexpr void offer(const gpu::Plan& candidate, double its_cost) {
    if (its_cost < cost) *this = {candidate, its_cost};
  }
};

inline constexpr std::size_t workspace_alignment = 256;

/// Adds room to align the workspace, so that the caller need not.
constexpr gpu::Plan with_alignment_room(gpu::Plan plan) {
  if (plan.workspace_bytes != 0) plan.workspace_bytes += workspace_alignment - 1;
  return plan;
}

/// Lays buffers out in a workspace, one after the other.
class Carver {
 public:
  /// The offset of a new buffer.
  constexpr std::size_t take(std::size_t bytes) {
    const std::size_t start = round_up(size_, workspace_alignment);
    if (bytes != 0) size_ = start + bytes;
    return start;
  }

  constexpr std::size_t size() const { return size_; }

 private:
  std::size_t size_ = 0;
};

}  // namespace detail
}  // namespace bitmill
