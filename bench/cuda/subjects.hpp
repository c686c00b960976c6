// The matrices that are timed.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph_timing.hpp"

namespace bitmill::bench {

struct Shape {
  std::size_t n, k;
  // NOLINTNEXTLINE(modernize-use-nullptr): it means the 0 that an ordering is compared with
  auto operator<=>(const Shape&) const = default;
};

/// Weights that have yet to be made.
struct Subject {
  std::string name;
  Shape shape;
  Format format;  ///< For TernaryWeights, one with as many bytes.
  std::function<std::vector<cuda::Weights>(std::size_t copies)> upload;

  std::size_t bytes() const;
};

Subject of_format(Format format, Shape shape);

/// One weight in 2 to the `rarity` is not zero, and that only in one tile of each `tile_period`.
Subject of_trits(const std::string& title, Shape shape, int rarity = 1,
                 std::size_t tile_period = 1);

/// How many copies of so many bytes are four times the size of L2.
std::size_t copies_for(std::size_t bytes);

/// That many, on the card. Only the last subject's are kept.
const std::vector<cuda::Weights>& copies_of(const Subject& subject);

/// The products in one graph. Long ones are few, and do not wait for memory.
inline std::size_t calls_for(std::size_t copies, std::size_t m) {
  return m < 1024 ? std::max<std::size_t>(copies, 12 / copies * copies)
                  : std::min<std::size_t>(copies, 4);
}

/// Normally distributed, since zeros would draw less power and run at a higher clock.
DeviceBuffer random_matrix(Format format, std::size_t values);

}  // namespace bitmill::bench
