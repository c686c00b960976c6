#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "bitmill/core/array.hpp"
#include "bitmill/core/buffer.hpp"
#include "bitmill/ternary/activity.hpp"

namespace bitmill::detail {

/// A copy of the active cells alone, bundle after bundle. A few tokens are bound by memory, and
/// picking scattered cells out of the matrix takes it as long as reading them all.
class CompactCells {
 public:
  static constexpr std::size_t cell_bytes = sizeof(Cell) + sizeof(std::uint32_t);

  Status build(const TritMatrix& w, const Activity& activity) {
    if (Status status = starts_.allocate(w.bundles() + 1); !status.ok()) return status;
    std::size_t count = 0;
    for (std::size_t bundle = 0; bundle < w.bundles(); ++bundle) {
      activity.for_each_active(bundle, 0, w.words(), [&](std::size_t) { ++count; });
      starts_[bundle + 1] = count;
    }
    if (Status status = words_.allocate(count); !status.ok()) return status;
    if (Status status = cells_.reserve(count * sizeof(Cell)); !status.ok()) return status;

    std::size_t next = 0;
    for (std::size_t bundle = 0; bundle < w.bundles(); ++bundle) {
      activity.for_each_active(bundle, 0, w.words(), [&](std::size_t word) {
        std::memcpy(cells_.data() + next * sizeof(Cell),
                    w.bundle_start(bundle) + w.cell_offset(word), sizeof(Cell));
        words_[next++] = static_cast<std::uint32_t>(word);
      });
    }
    return {};
  }

  bool built() const { return starts_.size() != 0; }
  std::size_t bytes() const { return words_.size() * cell_bytes + starts_.span().size_bytes(); }

  const std::byte* bundle_start(std::size_t bundle) const {
    return cells_.data() + starts_[bundle] * sizeof(Cell);
  }

  /// Which word each of a bundle's cells is.
  std::span<const std::uint32_t> words(std::size_t bundle) const {
    return words_.span().subspan(starts_[bundle], starts_[bundle + 1] - starts_[bundle]);
  }

 private:
  Buffer cells_;
  Array<std::uint32_t> words_;
  Array<std::size_t> starts_;
};

}  // namespace bitmill::detail
