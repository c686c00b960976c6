// The index-list and table kernels: down all the bands, with a token in each lane.
#pragma once

#include <cstddef>

#include "bitmill/core/flags_namespace.hpp"
#include "bitmill/cpu/ternary/blocking.hpp"
#include "bitmill/cpu/ternary/step.hpp"
#include "bitmill/ternary/builder.hpp"

namespace bitmill::detail {
inline namespace BITMILL_FLAGS_NAMESPACE {

class LaneWalk {
 public:
  LaneWalk(const TernaryData& w, const TritKernels& kernels, std::size_t m, std::size_t threads)
      : w_(w),
        kernels_(kernels),
        blocking_(choose_lane_blocking(kernels, m, w.trits.rows(), threads)) {}

  const Blocking& blocking() const { return blocking_; }
  std::size_t words() const { return w_.trits.words(); }
  std::size_t panel_bytes() const {
    if (kernels_.from_tables) return (4 * table_entries + blocking_.rows) * cache_line;
    return segment_cols * blocking_.tokens * sizeof(float);
  }

  void multiply(const TernaryStep& step) const {
    const auto tokens = step.lane_tokens();
    if (kernels_.from_tables)
      return kernels_.from_tables({w_.trits, step.bands, step.words}, tokens.data(), step.panel,
                                  step.sums);

    auto* const columns = reinterpret_cast<float*>(step.panel);
    for (std::size_t t = 0; t < blocking_.tokens; t += kernels_.lanes)
      kernels_.transpose_tokens(&tokens[t], w_.trits.cols_in(step.words), blocking_.tokens,
                                columns + t);
    const std::size_t segment = step.words.begin * word_trits / segment_cols;
    MultiplyLists* const kernel = kernels_.from_lists.multiply[blocking_.tokens / kernels_.lanes];
    for (std::size_t band = step.bands.begin; band < step.bands.end; ++band)
      kernel(w_.lists.at(segment, band), columns, step.sums_of(band));
  }

 private:
  const TernaryData& w_;
  const TritKernels& kernels_;
  const Blocking blocking_;
};

}  // namespace BITMILL_FLAGS_NAMESPACE
}  // namespace bitmill::detail
